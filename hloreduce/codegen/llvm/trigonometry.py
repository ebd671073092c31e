"""`sin`, `cos`, `tan` and `atan2` on vectors of f32 or f64."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from hloreduce.codegen.llvm import polynomials
from hloreduce.codegen.llvm.code import POINTER, Code, Type, Var, Vars
from hloreduce.codegen.llvm.lanes import Lanes

#: pi / 2 as a sum of three floats.
_HALF_PI = {
    32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}

#: Beyond this, three parts of pi are too few.
_HUGE = {32: 2.0**20, 64: 2.0**36}


def _quarter_turns(size: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For size = n * pi / 2 + r: r, what rounding r lost, and an integer that ends in the bits of n."""
    first, second, third = _HALF_PI[size.width]
    n, turns = size.nearest_integer(2 / math.pi)
    exact = n.fma(-first, size)
    r = n.fma(-third, n.fma(-second, exact))
    step, step_low = n.exact_product(-second)
    near, near_low = exact.exact_sum(step)
    return r, (near - r) + n.fma(-third, near_low + step_low), turns


@functools.cache
def _two_over_pi(bits: int) -> int:
    """Times 2^bits, from Euler's series pi / 2 = 1 + 1/3 + (1 * 2) / (3 * 5) + ..."""
    one = 1 << bits + 32
    half_pi, term, k = 0, one, 0
    while term:
        half_pi, k = half_pi + term, k + 1
        term = term * k // (2 * k + 1)
    return (one << bits) // half_pi


def _quarter_turns_of_huge(size: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The same by Payne and Hanek's method: of 2 / pi, only a window of bits has a say in size * 2 / pi modulo 4.

    The C library is no help, as glibc's cosine of the hardest f64 is 8 ULP off.
    """
    code, mantissa, window, integer = size.code, size.mantissa, 3 * size.width, f"i{size.width}"
    length = size.bias - mantissa + window - 2
    table_bytes = (length + window) // 8 + 1
    table = Var(POINTER, f"@two_over_pi.{length}")
    data = "".join(f"\\{byte:02x}" for byte in _two_over_pi(length).to_bytes(table_bytes, "little"))
    code.declarations.add(f'{table.text} = private constant [{table_bytes} x i8] c"{data}"')

    def one_lane(operands: Vars) -> Vars:
        digits, start = operands
        bits = code.effect(Type(f"i{window}"), f"load i{window}, {code.offset(table, 'i8', start)}, align 1")
        product = Lanes(code, bits) * Lanes(code, digits).cast("zext", f"i{window}")
        fraction = product << 2  # read as signed, it is counted from the nearest quarter turn
        pieces = [fraction.binary("ashr", window - k * mantissa) for k in (1, 2, 3)]
        return [each.cast("trunc", integer).var for each in (product + (1 << window - 3) >> window - 2, *pieces)]

    mask = (1 << mantissa) - 1
    # The window starts at a whole byte. `umin` keeps it in the table for lanes that are not huge, or not finite.
    start = (2 * size.bias + 7 - (size.bits >> mantissa)).call("umin", length)
    operands = (size.bits & mask | 1 << mantissa).binary("shl", 7 - (start & 7)), start >> 3
    turns, top, *rest = (Lanes(code, each) for each in code.each_lane([each.var for each in operands], 4, one_lane))
    a, b, c = (
        piece.cast("sitofp", size.var.type.scalar) * 2.0 ** (-k * mantissa)
        for k, piece in enumerate([top, *(each & mask for each in rest)], 1)
    )
    fraction, low = a.exact_sum(b)
    fraction, low = fraction.exact_sum(low + c)
    first, second, _ = _HALF_PI[size.width]
    r, r_low = fraction.exact_product(first)
    return *r.exact_sum(low.fma(first, fraction.fma(second, r_low))), turns


def _periodic(name: str, x: Lanes, of_turns: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Lanes:
    """`of_turns` of the quarter turns of |x|."""

    def slowly(code: Code, size: Var) -> Var:
        return of_turns(*_quarter_turns_of_huge(Lanes(code, size))).var

    code, size = x.code, abs(x)
    # Adding size - size makes NaN of an infinity.
    return of_turns(*_quarter_turns(size)).unless_rare(
        size > _HUGE[x.width], lambda: Lanes(code, code.outline(f"{name}_of_huge", [size.var], slowly)) + (size - size)
    )


def _is_odd(turns: Lanes) -> Lanes:
    return turns << turns.width - 1 < 0


def _flip(x: Lanes, sign: Lanes) -> Lanes:
    """Negated where the integer `sign` is negative."""
    return (x.bits ^ (sign & 1 << x.width - 1)).floats


def _sine_of_turns(r: Lanes, turns: Lanes) -> Lanes:
    z = r * r
    sine = (r * z).fma(z.polynomial(polynomials.SINE[r.width]), r)
    cosine = z.polynomial([1, *polynomials.COSINE[r.width]])
    return _flip(sine.unless(_is_odd(turns), cosine), turns << r.width - 2)


def _tangent_of_turns(r: Lanes, r_low: Lanes, turns: Lanes) -> Lanes:
    """sin r / cos r, or -cos r / sin r. Each is kept as a sum of two floats, and the quotient is corrected once."""
    z, one, odd = r * r, r.like(1), _is_odd(turns)
    cosine_low = z.fma(z.polynomial(polynomials.COSINE[r.width]), -r * r_low)
    sine_low = (r * z).fma(z.polynomial(polynomials.SINE[r.width]), r_low.fma(cosine_low, r_low))
    top, top_low = r.unless(odd, one), sine_low.unless(odd, cosine_low)
    bottom, bottom_low = one.unless(odd, r), cosine_low.unless(odd, sine_low)
    inverse = one / (bottom + bottom_low)
    quotient = (top + top_low) * inverse
    residual = quotient.fma(-bottom, top) + quotient.fma(-bottom_low, top_low)
    return _flip(residual.fma(inverse, quotient), turns << r.width - 1)


def sin(x: Lanes) -> Lanes:
    return _flip(_periodic("sin", x, lambda r, _, turns: _sine_of_turns(r, turns)), x.bits)


def cos(x: Lanes) -> Lanes:
    return _periodic("cos", x, lambda r, _, turns: _sine_of_turns(r, turns + 1))


def tan(x: Lanes) -> Lanes:
    return _flip(_periodic("tan", x, _tangent_of_turns), x.bits)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    """k * pi / 4 + atan t, where t is measured from an axis or a diagonal so that |t| <= 1/2."""
    steep = abs(y) > abs(x)
    less, more = abs(y).unless(steep, abs(x)), abs(x).unless(steep, abs(y))
    diagonal = less.compare("ugt", more - less)  # also for two infinities, but not for two zeros
    scale = x.like(1).unless(more > 1, 0.5)  # so that the sum cannot overflow
    top = less.unless(diagonal, (less - more) * scale)
    t = (top / more.unless(diagonal, less.fma(scale, more * scale))).unless(less.compare("oeq", more), 0)
    k = x.like(0).unless(diagonal, 1)
    k, t = k.unless(steep, 2 - k), t.unless(steep, -t)
    k, t = k.unless(x.bits < 0, 4 - k), _flip(t, x.bits)
    first, second, _ = _HALF_PI[x.width]
    z = t * t
    low = (t * z).fma(z.polynomial(polynomials.ARCTANGENT[x.width]), k * (second / 2))
    return (k.fma(first / 2, t) + low).call("copysign", y)
