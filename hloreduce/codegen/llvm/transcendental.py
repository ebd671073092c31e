"""Exponentials, logarithms and powers on vectors of f32 or f64. LLVM would call the C library once for each lane."""

from __future__ import annotations

import math
from collections.abc import Callable

from hloreduce.codegen.llvm import polynomials
from hloreduce.codegen.llvm.lanes import Lanes

_LN2 = math.log(2)

#: ln 2 as a sum. The first part is so short that its product with any exponent is exact.
_LN2_PARTS = {32: (0.693145751953125, 1.4286068203094173e-06), 64: (0.6931471803691238, 1.9082149292705877e-10)}

_TWO_THIRDS = {32: (2 / 3, -(2.0**-24) / 3), 64: (2 / 3, 2.0**-53 / 3)}  # once rounded, and what that lost


def _split(x: Lanes, bias: int) -> tuple[Lanes, Lanes]:
    """For x = n * ln 2 + r: n, and n + `bias`, which is even, as an integer in the place of a float's exponent."""
    n, integer = x.nearest_integer(1 / _LN2, bias)
    return n, integer << x.mantissa


def _past_overflow(x: Lanes) -> float:
    """An argument whose exponential is infinite, though its n is still that of the greatest finite one."""
    return (x.bias + 1.25) * _LN2


def _remainder(x: Lanes, n: Lanes) -> Lanes:
    high, low = _LN2_PARTS[x.width]
    return n.fma(-low, n.fma(-high, x))


def _exponential(x: Lanes, near_one: Callable[[Lanes, Lanes, float], Lanes], *, negative: bool = False) -> Lanes:
    """2^n * e^r, where `near_one(x, n, unit)` gives e^r times `unit`. Each way of scaling gives the same bits."""
    spare = (x.mantissa + 2) | 1
    x = x.at_least(-(x.bias + spare) * _LN2)
    if x.code.traits.fast_subnormals:
        # 2^(n + spare) is normal wherever the result is not 0, but only up to a large n.
        n, exponent = _split(x, x.bias + spare)
        small = near_one(x, n, 2.0**-spare)
        result = small.fma(exponent.floats, 0)  # on Zen 3 a subnormal result stalls a multiplication, but not this
        bits = small.bits + exponent - (x.bias << x.mantissa)
        large = x > (x.bias - spare) * _LN2
    else:
        # Intel's CPUs are ten times slower to multiply into a subnormal, so this counts its units as an integer.
        n, exponent = _split(x, 0)
        bits = near_one(x, n, 1).bits + exponent
        units = (bits + (x.bias + x.mantissa - 1 << x.mantissa)).floats
        subnormal = (units + 2.0**x.mantissa).bits - (x.bias + x.mantissa << x.mantissa)
        result = bits.call("smax", subnormal).floats  # `subnormal` is the greater just where the exponent has run out
        large = x.compare("ugt", x.bias * _LN2)

    def near_overflow() -> Lanes:
        return bits.call("smin", x.like(math.inf).bits).floats.unless(x.compare("ugt", _past_overflow(x)), x + math.inf)

    return result if negative and x.code.traits.fast_subnormals else result.unless_rare(large, near_overflow)


def exp(x: Lanes, *, negative: bool = False) -> Lanes:
    """`negative` rules out an x above 0."""

    def near_one(x: Lanes, n: Lanes, unit: float) -> Lanes:
        return _remainder(x, n).polynomial([unit * each for each in (1, *polynomials.EXP[x.width])])

    return _exponential(x, near_one, negative=negative)


def logistic(x: Lanes) -> Lanes:
    small = exp(x.call("copysign", -1), negative=True)
    return small.unless(x > 0, 1) / (small + 1)


def _half_expm1(x: Lanes) -> Lanes:
    """Half of 2^n * (e^r - 1) + (2^n - 1). At that size 2^n cannot overflow."""
    n, exponent = _split(x, x.bias - 1)
    r, scale = _remainder(x, n), exponent.floats
    return scale.fma((r * r).fma(r.polynomial(polynomials.EXPM1[x.width]), r), scale - 0.5)


def expm1(x: Lanes) -> Lanes:
    half = _half_expm1(x.at_least(-40).at_most(_past_overflow(x)))
    return (half + half).unless(abs(x) < 2.0 ** (-2 - x.mantissa), x)


def tanh(x: Lanes) -> Lanes:
    size = abs(x).at_most(20)
    half = _half_expm1(size + size)
    return (half / (half + 1)).call("copysign", x)


def _decompose(x: Lanes, *, normal: bool = False) -> tuple[Lanes, Lanes]:
    """n and f of x = 2^n * (1 + f), with 1 + f within a factor sqrt(2) of 1. `normal` rules out a subnormal x."""
    bits = x.bits
    if not normal:
        scaled = (x * 2.0**x.mantissa).bits - (x.mantissa << x.mantissa)
        bits = bits.unless(bits < 1 << x.mantissa, scaled)
    root_half = x.like(math.sqrt(0.5)).bits
    above = bits - root_half
    n = above.high_word.binary("ashr", x.mantissa % 32).cast("sitofp", x.var.type.scalar)
    return n, ((above & (1 << x.mantissa) - 1) + root_half).floats - 1


def _log(n: Lanes, f: Lanes, rest: Lanes | None = None) -> Lanes:
    """n * ln 2 + log(1 + f) + a tiny `rest`. With s = f / (2 + f), log(1 + f) is 2 atanh s, and 2 s is f - f * s."""
    s = f / (f + 2)
    z = s * s
    slope = z.fma(z.polynomial(polynomials.LOG[f.width]), -f)
    return n.fma(_LN2, s.fma(slope, f) if rest is None else s.fma(slope, rest) + f)


def _log_at_the_ends(x: Lanes, result: Lanes) -> Lanes:
    return x.unless(x < math.inf, result).unless(x.compare("oeq", 0), -math.inf)


def _nan_where(condition: Lanes, x: Lanes) -> Lanes:
    return (x.bits | condition.cast("sext", f"i{x.width}")).floats


def log(x: Lanes) -> Lanes:
    return _nan_where(x < 0, _log_at_the_ends(x, _log(*_decompose(x))))


def log1p(x: Lanes) -> Lanes:
    """The logarithm of the rounded 1 + x, and to first order that of what the rounding lost."""
    total = x + 1
    result = _log(*_decompose(total, normal=True), (x - (total - 1)) / total)
    return _nan_where(total < 0, _log_at_the_ends(total, result)).call("copysign", x)


def _long_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """The logarithm as a sum of two floats, so precise that its product with y can be as large as exp takes."""
    n, f = _decompose(x)
    inverse = f.like(1) / (f + 2)
    s = f * inverse
    s_low = s.fma(-f, s.fma(-2, f)) * inverse
    z, z_low = s.exact_product(s)
    cube, cube_low = z.exact_product(s)
    # 2 atanh s = 2 s + 2/3 s^3 + ..., and its slope is 2 / (1 - s^2).
    two_thirds, two_thirds_low = _TWO_THIRDS[x.width]
    series = z.polynomial([two_thirds_low, *polynomials.LONG_LOG[x.width]])
    head = cube.fma(two_thirds, s + s)
    low = cube.fma(two_thirds, s.fma(2, -head))
    low = z_low.fma(s, cube_low).fma(z + two_thirds, s_low.fma(z.polynomial([2, 2, 2]), low))
    ln2, ln2_low = _LN2_PARTS[x.width]
    total, total_low = (n * ln2).exact_sum(head)
    return total.exact_sum(cube.fma(series, n.fma(ln2_low, low + total_low)))


def power(x: Lanes, y: Lanes) -> Lanes:
    """e^(y * log |x|), with less than half an ULP of error before the last rounding: exact powers come out exact."""
    size = abs(x)
    logarithm, logarithm_low = _long_log(size)
    t, t_low = y.exact_product(_log_at_the_ends(size, logarithm))
    t_low = y.fma(logarithm_low, t_low).unless(abs(t).compare("uge", 2 * x.bias), 0)

    def near_one(t: Lanes, n: Lanes, unit: float) -> Lanes:
        high, low = _LN2_PARTS[x.width]
        r, r_low = n.fma(-high, t).exact_sum(n.fma(-low, t_low))
        head, head_low = r.like(1).exact_sum(r)
        return (head + (r * r).fma(r.polynomial(polynomials.EXPM1[x.width]), r_low.fma(head, head_low))) * unit

    result = _exponential(t, near_one).unless(y.compare("oeq", 0) | size.compare("oeq", 1), 1)
    half, whole = y * 0.5, y.call("floor").compare("oeq", y)
    result = result.unless(whole & half.call("floor").compare("one", half), result.call("copysign", x))
    return _nan_where((whole ^ 1) & (x < 0) & (x > -math.inf), result)


def cbrt(x: Lanes) -> Lanes:
    """x * y^2 for y near x^(-1/3), which takes no division, and then one step of Newton's method."""
    small, shift = abs(x) < 1, x.mantissa  # scaled, so that the step's residual is never subnormal
    size = abs(x).unless(small, abs(x) * 8.0**shift)
    # A float's bits are nearly its logarithm, so this is within 4% of y.
    word = size.bits.high_word
    guess = word.cast("sitofp", "float").fma(-1 / 3, (4 * x.bias - 0.2) / 3 * 2 ** (x.mantissa % 32))
    y = (guess.cast("fptosi", "i32").cast("zext", f"i{x.width}") << x.width - 32).floats
    error = (size * y).fma(-y * y, 1)
    binomial = [math.prod((k + 1 / 3) / (k + 1) for k in range(n)) for n in range(4 if x.width == 32 else 9)]
    y *= error.polynomial(binomial)
    root = size * (y * y)
    root = (root * root).fma(-root, size).fma(y * y * (1 / 3), root)
    root = root.unless(small, root * 2.0**-shift).call("copysign", x)
    return root.unless(x.compare("oeq", x + x), x)
