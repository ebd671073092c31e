"""The program that each device runs for its part of a reduction: a partial state, an ordered merge, and finish."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hloreduce.ir.attributes import Attribute, Dense, Verbatim
from hloreduce.ir.builder import Builder, build_region, clone_region
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.tensors import pad
from hloreduce.ir.types import I1, I64, UI32, Array, TensorType, scalar
from hloreduce.ir.views import LOAD, View
from hloreduce.passes.fuse.align import Aligned

#: With fewer results on a device, a second collective would cost more than the states that it spares.
_MANY_RESULTS = 1024


@dataclass(frozen=True)
class Tiling:
    """How a box is cut over devices: `tiles[device, axis]` is the device's place along that axis."""

    tiles: Array

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(int(count) for count in self.tiles.max(axis=0) + 1)

    def is_regular(self) -> bool:
        """Whether every tile of the box lies on equally many devices."""
        _, copies = np.unique(self.tiles, axis=0, return_counts=True)
        return len(copies) == math.prod(self.counts) and len(set(copies)) == 1

    def devices(self, axes: Sequence[int]) -> Array:
        """The devices, laid out by their places along `axes`. The last axis lists those that share all the places."""
        order = sorted(range(len(self.tiles)), key=lambda device: tuple(self.tiles[device, list(axes)]))
        return np.reshape(order, [*(self.counts[axis] for axis in axes), -1])

    def groups(self, axes: Sequence[int]) -> Array:
        """One row for each set of devices that differ only along `axes`, in row-major order of their places."""
        others = [axis for axis in range(len(self.counts)) if axis not in axes]
        size = math.prod(self.counts[axis] for axis in axes)
        return np.moveaxis(self.devices([*others, *axes]), -1, 0).reshape(-1, size)


def shard_module(aligned: Aligned, tiling: Tiling) -> Module:
    """A function from one device's tiles of the operands to its tiles of the results."""
    shard = _Shard(aligned, tiling)
    return Module((Function("main", shard.builder.region(shard.operands.values(), shard.reduce())),))


def _unfinished(stage: Stage, map_: Region) -> Stage:
    """`stage` with another map, and with its state for results."""
    finish = build_region([each.type for each in stage.identity], lambda b, *state: state)
    return replace(stage, map=map_, combine=clone_region(stage.combine, {}), finish=finish)


class _Shard:
    """Builds the function of one device."""

    def __init__(self, aligned: Aligned, tiling: Tiling) -> None:
        self.builder, self._whole, self._axes, self._tiling = Builder(), aligned.reduction, aligned.axes, tiling
        # XLA pads the last tiles of an axis that does not divide evenly.
        self._sizes = tuple(-(-size // count) for size, count in zip(self._whole.sizes, tiling.counts, strict=True))
        self._starts = tiling.tiles * np.array(self._sizes, np.int64)
        self._split = [axis for axis in self._whole.dimensions if tiling.counts[axis] > 1]
        self._groups = tiling.groups(self._split)
        self.operands = {
            operand: Value(TensorType(self._shape(axes), operand.element)) for operand, axes in self._axes.items()
        }

    def reduce(self) -> Sequence[Value]:
        local = replace(self._whole.with_views(self._local), sizes=self._sizes).with_box_shapes()
        return local.in_two(self.builder, self._across_devices) if self._split else local.build(self.builder)

    def _across_devices(self, local: Reduction) -> Sequence[Value]:
        carried: Sequence[Value] = ()
        for stage in local.stages:
            if stage.order is Order.FOLD:
                last = build_region([each.type for each in stage.identity] * 2, lambda b, *both: both[len(both) // 2 :])
                carried = self._merge(replace(stage, combine=last), self._relay(stage, carried), carried, ())
                continue
            # Where order matters, the tiles of an inner axis interleave, so the reduced axes outside it must wait.
            waiting = [a for a in self._whole.dimensions if a < self._split[-1] and stage.order is Order.KEPT]
            carried = self._merge(stage, self._partial(stage, carried, waiting), carried, waiting)
        return carried

    def _partial(self, stage: Stage, carried: Sequence[Value], waiting: Sequence[int]) -> list[Value]:
        """Combine this device's tile, and gather the states."""

        def map_(b: Builder) -> Sequence[Value]:
            state, is_real = b.inline(stage.map, self._load_kept(b, carried)), self._is_real(b)
            if is_real is None:
                return state
            return [b.select(is_real, x, b.literal(i)) for x, i in zip(state, stage.identity, strict=True)]

        dimensions = [axis for axis in self._whole.dimensions if axis not in waiting]
        states = self._build(self._sizes, dimensions, [_unfinished(stage, build_region((), map_))])
        if not waiting and self._groups.shape[1] > 2 and states[0].tensor.size >= _MANY_RESULTS:
            return self._share_out(stage, states)
        return [self._gather(state) for state in states]

    def _relay(self, stage: Stage, carried: Sequence[Value]) -> list[Value]:
        """A left fold has no partial states, so the devices take turns, each going on from where the last one stopped.

        The last of the states that this returns is the fold's. A point's state is (is real, its own, the one to go on
        from), and the running state is (has begun, so far, unused).
        """
        n, (axis,) = len(stage.identity), self._split
        identity = Dense.splat(False, scalar(I1)), *stage.identity * 2
        types = [each.type for each in identity]
        results = math.prod(self._shape(self._whole.kept))

        def map_(before: Sequence[Value], turn: int, b: Builder) -> list[Value]:
            start = self._load_kept(b, before, (turn - 1) * results) if turn else map(b.literal, stage.identity)
            is_real = self._is_real(b) or b.constant(True, I1)
            return [is_real, *b.inline(stage.map, self._load_kept(b, carried)), *start]

        def combine(b: Builder, has_begun: Value, *rest: Value) -> list[Value]:
            so_far, is_real, own, start = rest[:n], rest[2 * n], rest[2 * n + 1 : -n], rest[-n:]
            old = [b.select(has_begun, *pair) for pair in zip(so_far, start, strict=True)]
            new = b.inline(stage.combine, [*old, *own])
            return [b.constant(True, I1), *(b.select(is_real, *pair) for pair in zip(new, old, strict=True)), *start]

        states: list[Value] = []
        for turn in range(self._tiling.counts[axis]):
            point = build_region((), functools.partial(map_, states, turn))
            finish = build_region(types, lambda b, _, *state: state[:n])
            fold = Stage(point, build_region(types * 2, combine), finish, identity, Order.FOLD)
            states = [self._gather(state) for state in self._build(self._sizes, self._whole.dimensions, [fold])]
        return states

    def _is_real(self, b: Builder) -> Value | None:
        """In a region, whether the point lies in the array and not in a tile's padding. None if all do."""
        tests = [
            b.compare("LT", View.whole(self._sizes, [axis]).index(b, I64), self._own(b, size - self._starts[:, axis]))
            for axis, size in enumerate(self._whole.sizes)
            if axis in self._split and size % self._tiling.counts[axis]
        ]
        return functools.reduce(functools.partial(b.apply, "and"), tests) if tests else None

    def _load_kept(self, b: Builder, tensors: Sequence[Value], offset: int = 0) -> list[Value]:
        view = replace(View.whole(self._sizes, self._whole.kept), offset=offset)
        return [view.load(b, tensor) for tensor in tensors]

    def _gather(self, state: Value) -> Value:
        """The state of each device that holds a part of the same results, along a new first axis."""
        flat = self.builder.reshape(state, (1, state.tensor.size))
        attributes: dict[str, Attribute] = {"all_gather_dim": 0, "use_global_device_ids": Verbatim("unit")}
        return self._collective("all_gather", flat, attributes)

    def _share_out(self, stage: Stage, states: Sequence[Value]) -> list[Value]:
        """Have each device merge a share of the results and gather those, which moves two states for each, not many."""
        b, size, devices = self.builder, states[0].tensor.size, self._groups.shape[1]
        share = -(-size // devices)
        attributes: dict[str, Attribute] = {"split_dimension": 0, "concat_dimension": 0, "split_count": devices}
        pieces = []
        for state, identity in zip(states, stage.identity, strict=True):
            flat = pad(b, b.reshape(state, [size]), b.literal(identity), [0], [devices * share - size])
            pieces.append(self._collective("all_to_all", b.reshape(flat, (devices, share)), attributes))
        map_ = build_region((), lambda inner: [View(0, (share, 1)).load(inner, piece) for piece in pieces])
        merged = self._build((devices, share), [0], [_unfinished(stage, map_)])
        rows = [b.reshape(self._gather(state), (1, devices * share)) for state in merged]
        return [b.slice(row, [range(1), range(size)]) for row in rows]

    def _collective(self, name: str, rows: Value, attributes: dict[str, Attribute]) -> Value:
        """A matrix with a row from each device of the group."""
        channel = Verbatim("#stablehlo.channel_handle<handle = 1, type = 1>")  # XLA numbers the channels anew
        attributes = {**attributes, "replica_groups": Dense.of(self._groups, I64), "channel_handle": channel}
        type_ = TensorType((self._groups.shape[1], rows.shape[1]), rows.element)
        return self.builder.op(f"stablehlo.{name}", [rows], [type_], attributes)[0]

    def _merge(
        self, stage: Stage, states: Sequence[Value], carried: Sequence[Value], waiting: Sequence[int]
    ) -> Sequence[Value]:
        """Axis `a` of the box becomes two here: `2a` counts the devices along it, and `2a + 1` is a device's own."""
        reduced, kept = self._whole.dimensions, self._whole.kept
        sizes: list[int] = []
        for axis, (count, size) in enumerate(zip(self._tiling.counts, self._sizes, strict=True)):
            sizes += (
                count if axis in reduced and states[0].shape[0] > 1 else 1,
                size if axis in kept or axis in waiting else 1,
            )
        gathered = View.whole(sizes, [*(2 * axis for axis in reduced), *range(1, len(sizes), 2)])
        own = View.whole(sizes, [2 * axis + 1 for axis in kept])

        def spread(op: Op, view: View, builder: Builder) -> Value:
            return View(view.offset, tuple(n for s in view.strides for n in (0, s))).read(builder, op)

        (stage,) = replace(self._whole, stages=(stage,), emit=None).with_views(spread).stages

        def finish(b: Builder, *state: Value) -> Iterable[Value]:
            return b.inline(stage.finish, [*state, *(own.load(b, value) for value in carried)])

        merge = replace(
            stage,
            map=build_region((), lambda b: [gathered.load(b, state) for state in states]),
            finish=build_region([each.type for each in stage.identity], finish),
        )
        return self._build(sizes, [2 * axis + part for axis in reduced for part in (0, 1)], [merge], self._shape(kept))

    def _local(self, op: Op, view: View, b: Builder) -> Value:
        """A load or an index, for this device's tile. Indices still count over the whole box."""
        if op.name == LOAD:
            return View.whole(self._sizes, self._axes[op.operands[0]]).load(b, self.operands[op.operands[0]])
        index, first = view.read(b, op), self._starts @ np.array(view.strides, np.int64)
        return b.apply("add", index, b.convert(self._own(b, first), index.element)) if first.any() else index

    def _own(self, region: Builder, table: Array) -> Value:
        """In a region, this device's entry of a table of integers."""
        b = self.builder
        operands = b.literal(Dense.of(table, I64)), *b.op("stablehlo.partition_id", (), [scalar(UI32)])
        (entry,) = b.op("stablehlo.dynamic_slice", operands, [TensorType((1,), I64)], {"slice_sizes": (1,)})
        return View.whole(self._sizes, ()).load(region, entry)

    def _build(
        self,
        sizes: Sequence[int],
        dimensions: Sequence[int],
        stages: Sequence[Stage],
        shape: Sequence[int] | None = None,
    ) -> Sequence[Value]:
        shape = [size for axis, size in enumerate(sizes) if axis not in dimensions] if shape is None else shape
        types = tuple(TensorType(tuple(shape), value.element) for value in stages[-1].finish.returns)
        subnormals = self._whole.subnormals
        return Reduction(tuple(sizes), tuple(dimensions), tuple(stages), types, None, subnormals).build(self.builder)

    def _shape(self, axes: Iterable[int]) -> tuple[int, ...]:
        return tuple(self._sizes[axis] for axis in axes)
