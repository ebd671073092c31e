"""Why something is left to XLA: each rule with its grade and its words."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from hloreduce.passes.form.form_reductions import DOUBLED


class Grade(enum.Enum):
    CANNOT = "cannot"  # no kernel can be made, or called
    MUST_AGREE = "must agree"  # a kernel would give a value other bits than XLA gives it elsewhere
    SLOWER = "slower"  # a kernel would cost more than XLA, which counts only where XLA is at hand


_CANNOT, _AGREE, _SLOWER = Grade


class Rule(enum.Enum):
    """A grade, and words in which each `{}` stands for a fact. A rule without words makes no remark."""

    BACK_END = _CANNOT, "the back end is xla"
    PLATFORM = _CANNOT, "the platform is {}"
    HOST = _CANNOT, "{}"  # what keeps this JAX or this machine from running kernels
    EXPORTED = _CANNOT, "an exported program must run in other processes"
    ABSTRACT_MESH = _CANNOT, "the mesh is abstract"
    PARTLY_MANUAL = _CANNOT, "it is inside a shard_map that leaves some mesh axes to XLA"
    SHARDS_ITSELF = _CANNOT, "the program shards itself"
    UNSPLITTABLE = _CANNOT, "a kernel of this kind cannot be split over devices"
    REFUSED = _CANNOT, "{}"  # what its walk has against the form
    DYNAMIC = _CANNOT, "its shape is dynamic"
    CAPTURES = _CANNOT, "its body captures a whole tensor"
    NO_FORM = _CANNOT, "no kernel is made for such bodies, sizes or shardings"
    SCATTERED_WINDOWS = _CANNOT, "its updates are windows, not single elements or whole rows"
    VAST_SCATTER = _CANNOT, "it has over 2^31 updates or segments"
    COMPARATOR = _CANNOT, "its comparator does not compare keys in turn, each in a total order"
    ELEMENT_TYPE = _CANNOT, "no code is generated for {}"
    DOUBLED = _CANNOT, "equal elements combine by doubling"
    IDLE = _CANNOT, "it combines nothing, or its result is unused"

    PICKED_FUNCTION = _AGREE, ""
    SHARED_VALUE = _AGREE, "it computes a value that XLA computes too, and the two would round it differently"

    SMALL = _SLOWER, "its kernel would take longer to call than XLA takes to run it"
    WHOLE_LOOP = _SLOWER, "a kernel would stop XLA compiling this small loop as a whole"
    PRODUCT = _SLOWER, "XLA fuses it with a matrix product, which a kernel would have stored"
    ATTENTION = _SLOWER, "XLA fuses this softmax with the matrix products next to it"
    STORED = _SLOWER, "a kernel would need {:.0f} MB of input to be stored, which XLA avoids"
    FEW_TERMS = _SLOWER, "it has few terms and a short innermost axis, which would leave most lanes of a vector idle"
    FEW_UPDATES = _SLOWER, "it has few updates, which XLA makes in place"
    SPARSE_UPDATES = _SLOWER, "it has few updates for each segment, which XLA makes in place"
    SMALL_INPUT = _SLOWER, "its input is small"
    LARGE_K = _SLOWER, "k is large for its rows, where XLA's heap is faster"
    LIBRARY = _SLOWER, "XLA's library is as fast for a product of these sizes"
    SMALL_PRODUCT = _SLOWER, ""
    SMALL_SORT = _SLOWER, ""
    SHARDED_WINDOWS = _SLOWER, "XLA exchanges the edges of overlapping windows between devices"
    GPU = _SLOWER, "on a GPU it keeps the promises as written, and XLA fuses it with its neighbours"
    MARKED = _SLOWER, "{}"  # the words of a file's own `hloreduce.xla` attribute

    def __new__(cls, grade: Grade, words: str) -> Rule:
        """Each rule is numbered, so that two with one grade and the same words stay two."""
        rule = object.__new__(cls)
        rule._value_ = len(cls.__members__)
        return rule

    def __init__(self, grade: Grade, words: str) -> None:
        self.grade, self.words = grade, words


@dataclass(frozen=True)
class Reason:
    """`str(reason)` gives its words."""

    rule: Rule
    facts: tuple[str | float, ...] = ()

    @property
    def grade(self) -> Grade:
        return self.rule.grade

    def __str__(self) -> str:
        return self.rule.words.format(*self.facts)

    @staticmethod
    def of_mark(mark: object) -> Reason:
        """The reason that an op's `hloreduce.xla` attribute gives."""
        return Reason(_MARKS[str(mark)]) if str(mark) in _MARKS else Reason(Rule.MARKED, (str(mark),))


_MARKS = {rule.words: rule for rule in Rule if rule.words and "{" not in rule.words} | {DOUBLED: Rule.DOUBLED}
