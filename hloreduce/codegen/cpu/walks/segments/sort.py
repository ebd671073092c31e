"""The method *sort*: the numbers of the updates are sorted by segment, and each segment is then folded in registers.

Only the rows that have updates are touched.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.scalars import point_number
from hloreduce.codegen.cpu.walks.frame import Phases
from hloreduce.codegen.cpu.walks.segments.method import Method, regroup
from hloreduce.codegen.cpu.walks.segments.radix import Radix
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars, as_var
from hloreduce.ir.segments import Segments

_ROWS_AHEAD = 15


class Sort(Method):
    """An update's key is the number of its row in the result, or `rows` if it is dropped."""

    def __init__(self, segments: Segments, code: Code) -> None:
        super().__init__(segments, code)
        self.rows, self.total = self.batch * self.count, self.batch * self.updates
        self.radix = Radix(self.total, self.rows, padding=_ROWS_AHEAD + 1)
        self.scratch_bytes = self.radix.scratch_bytes
        self.piece = ceil_div(TASK_POINTS, self.width + LANES)

    def phases(self) -> Phases[Any]:
        return [
            (self.batch * self.vectors, TASK_POINTS // LANES, Sort._list),
            (1, 1, lambda frame, _: self.radix.sort(frame.code)),
            (ceil_div(self.total, self.piece), 1, Sort._fold_piece),
        ]

    def _list(self, unit: Index) -> None:
        code = self.code
        member, number = code.digits(unit, [self.batch, self.vectors])
        pack, point, first, _ = self.vector_of_updates(member, number)
        slots = self.slots(pack, point)
        rows = code.binary("add", slots, scalars.spread(code, code.times(member, self.count)))
        keys = code.select(code.compare("eq", slots, self.count), self.rows, rows)
        self.radix.enter(code, code.add(code.times(member, self.updates), first), keys, pack.count)

    def _fold_piece(self, unit: Index) -> None:
        """Each segment whose first update lies in this piece of the sorted list."""
        code = self.code
        key, number = self.radix.sorted(code)
        start = as_var(code.times(unit, self.piece))
        stop, earlier = code.at_most(code.add(start, self.piece), self.total), key(code.add(start, -1))

        def where(place: Index) -> Point:
            return point_number(code, [*self.batch_axes, *self.update_axes], number(place))

        def one_segment(first: Vars) -> Vars:
            row = key(first[0])

            def strip(pack: Pack, point: Point, line: Index, column: Index) -> Vars:
                def one_update(current: Vars) -> tuple[Vars, Var]:
                    self.reader.prefetch(self.stage.map, pack, where(code.add(current[0], _ROWS_AHEAD)) + point)
                    terms = self.reader.evaluate(
                        self.stage.map, [()] * len(pack.starts), pack, where(current[0]) + point
                    )
                    pairs = zip(regroup(current[1:], len(terms)), terms, strict=True)
                    totals = [value for total, term in pairs for value in self.combine(total, term)]
                    following = code.binary("add", current[0], 1)
                    return [following, *totals], code.compare("eq", key(following), row)

                end, *totals = code.repeat([*first, *[*self.identity(pack.lanes)] * len(pack.starts)], one_update)
                at = code.add(code.times(row, self.width), code.add(code.times(line, pack.axis.size), column))
                self.finish(self.results[0].at(at), pack, regroup(totals, len(pack.starts)))
                return [end]

            return self.strips(first, strip)

        def inside(predicate: str, other: Var | int, place: Vars) -> Var:
            return code.binary(
                "and", code.compare("ult", place[0], stop), code.compare(predicate, key(place[0]), other)
            )

        first = scalars.loop_while(
            code, [start], partial(inside, "eq", earlier), lambda at: [code.binary("add", at[0], 1)]
        )
        scalars.loop_while(code, first, partial(inside, "ult", self.rows), one_segment)
