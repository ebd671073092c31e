"""A plug-in for hloreduce-opt and hloreduce-run."""

from sums import is_sum

from hloreduce import ir


def split(module, tile: int = 64):
    """take each long sum in two steps: first each tile, then the tiles' totals"""
    if tile < 1:
        raise ValueError(f"tile is {tile}, but must be 1 or more")

    def rule(op, b):
        if not is_sum(op):
            return None
        (x, init), (axis,) = op.operands, op.attributes["dimensions"]
        if not x.type.is_static:
            b.error(op, "a sum with a dynamic shape cannot be split")
        size = x.shape[axis]
        if size <= tile:
            return None
        if size % tile:
            b.warn(op, f"{size} terms do not fill tiles of {tile}, so this sum stays whole")
            return None
        tiles = b.reshape(x, [*x.shape[:axis], size // tile, tile, *x.shape[axis + 1 :]])
        # The init joins in the second step only, or it would be added once for each tile.
        totals = b.reduce([tiles], [-0.0], [axis + 1], "add")
        return b.reduce(totals, [init], [axis], "add")

    return ir.rewrite(module, rule)


PASSES = {"split": split}
