"""Statistics of NumPy arrays that pass over NaN. docs/reference/stats.md has the details.

Each function follows the library that has its name: NumPy for `nan*`, bottleneck for `move_*`, and numbagg for
`move_exp_*` and `group_*`. None imports JAX.
"""

from hloreduce.stats.groups import (
    group_nancount,
    group_nanmax,
    group_nanmean,
    group_nanmin,
    group_nanstd,
    group_nansum,
    group_nanvar,
)
from hloreduce.stats.reductions import (
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmedian,
    nanmin,
    nanprod,
    nanquantile,
    nanstd,
    nansum,
    nanvar,
)
from hloreduce.stats.running import (
    move_argmax,
    move_argmin,
    move_exp_nanmean,
    move_exp_nanstd,
    move_exp_nansum,
    move_exp_nanvar,
    move_max,
    move_mean,
    move_min,
    move_std,
    move_sum,
    move_var,
    nancumprod,
    nancumsum,
)

__all__ = [
    "group_nancount",
    "group_nanmax",
    "group_nanmean",
    "group_nanmin",
    "group_nanstd",
    "group_nansum",
    "group_nanvar",
    "move_argmax",
    "move_argmin",
    "move_exp_nanmean",
    "move_exp_nanstd",
    "move_exp_nansum",
    "move_exp_nanvar",
    "move_max",
    "move_mean",
    "move_min",
    "move_std",
    "move_sum",
    "move_var",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
]
