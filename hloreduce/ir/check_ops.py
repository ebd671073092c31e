"""What a check op asks for.

Both `check` dialects are read as `stablehlo.custom_call @check.*(actual, expected)`, so that a module with checks is
still plain StableHLO. Where an op asks for more than its target's defaults, `hloreduce.*` attributes say so.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.nodes import Op


@dataclass(frozen=True)
class Check:
    """`comparison` is "value", "bits", "near" (within `atol + rtol * |expected|`) or "ulp".

    A check that was `iree`'s own op is printed as that again, since IREE takes no custom call.
    """

    comparison: str
    atol: float = 0.0
    rtol: float = 0.0
    min_ulp: int = 0
    max_ulp: int = 0
    iree: bool = False

    @staticmethod
    def of(op: Op) -> Check | None:
        """The check that `op` makes, if it is one."""
        default = TARGETS.get(op.attributes["call_target_name"]) if op.name == "stablehlo.custom_call" else None
        if default is None:
            return None
        return replace(default, **{name: op.attributes[key] for name, key in KEYS.items() if key in op.attributes})

    def attributes(self) -> dict[str, Attribute]:
        """The attributes of the custom call that makes this check."""
        target = {"near": "check.expect_almost_eq", "ulp": "check.expect_close"}.get(self.comparison, "check.expect_eq")
        default = TARGETS[target]
        changed = {key: getattr(self, n) for n, key in KEYS.items() if getattr(self, n) != getattr(default, n)}
        return {"call_target_name": target, "has_side_effect": True, **changed}


KEYS = {field.name: f"hloreduce.{field.name}" for field in fields(Check)}
FROM_IREE = KEYS["iree"]

TARGETS = {
    "check.expect_eq": Check("value"),
    "check.expect_almost_eq": Check("near", atol=1e-3),
    "check.expect_close": Check("ulp", max_ulp=3),
    "check.eq": Check("near", atol=1e-4),  # also returns its verdict, as a tensor<i1>
}
