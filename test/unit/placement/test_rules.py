"""Reasons keep their grades through a printed file, and every way of asking gets the same decisions."""

import re

import jax
import numpy as np
import pytest
from jax import lax

import hloreduce
from hloreduce import placement
from hloreduce.cli.emit import emit
from hloreduce.placement import Reason, Rule, Target
from hloreduce.placement.rules.reasons import Grade

pytestmark = pytest.mark.cpu

X = np.arange(12, dtype=np.int32).reshape(3, 4)
PROGRAMS = {
    Rule.WHOLE_LOOP: lambda x: lax.fori_loop(0, 5, lambda _, x: x + x.sum(), x),
    Rule.SMALL: lambda x: [(x + n).sum() for n in range(40)],
    Rule.FEW_UPDATES: lambda x: x[0].at[x[1] % 4].add(x[2]),
    Rule.SMALL_INPUT: lambda x: lax.top_k(x, 2),
}


def parsed(function):
    return hloreduce.parse(jax.jit(function).lower(X).as_text())


def decisions(module, target):
    return set(placement.assign(placement.lower_for(module, target), target).values())


@pytest.mark.parametrize("rule", PROGRAMS)
def test_slower_counts_only_beside_xla_even_in_a_stored_file(rule):
    module = parsed(PROGRAMS[rule])
    for each in module, hloreduce.parse(str(hloreduce.run_passes(module, "fused"))):
        assert decisions(each, Target()) == {placement.Xla(Reason(rule))}
        assert decisions(each, Target(alone=True)) == {placement.Kernel()}


@pytest.mark.parametrize("pipeline", ["upgrade", "inline,form-reductions", "fused", "xla"])
@pytest.mark.parametrize("function", [*PROGRAMS.values(), lambda x: (x.cumsum(1), x.argmax())])
def test_emit_and_explain_and_binding_agree(function, pipeline):
    module = hloreduce.run_passes(parsed(function), pipeline)
    executable = hloreduce.compile(module)
    listed, explained = emit(module, module, "schedule", None).decode(), executable.explain()
    in_list = set(re.findall(r"(?m)(\d+:\d+): (?:kernel|xla: (.*))", listed))
    assert in_list == set(re.findall(r"(?m)(\d+:\d+): remark: (?:kernel|xla: .*?: (.*))", explained)) != set()
    assert ("kernel: " in listed) == (
        '"hloreduce_' in str(jax.jit(executable).lower(X).compiler_ir()).replace("@", '"')
    )


def test_a_files_own_words_are_kept():
    reason = Reason.of_mark("{an older reason}")
    assert (str(reason), reason.grade) == ("{an older reason}", Grade.SLOWER)


@pytest.mark.parametrize(("dtype", "count", "is_kernel"), [("f4", 4, False), ("i4", 4, False), ("f4", 200, True)])
def test_a_one_hot_sum_of_two_is_a_kernel_only_beside_a_long_axis(dtype, count, is_kernel):
    labels = np.random.default_rng(0).integers(0, count, (2, 5000), np.int32)
    counted = hloreduce.jit(lambda labels: jax.nn.one_hot(labels, count, dtype=dtype).sum(0))
    assert ("kernel: " in counted.explain(labels)) == is_kernel
    np.testing.assert_array_equal(counted(labels), np.eye(count)[labels].sum(0))


def test_a_narrow_scatter_in_a_loop_is_left_to_xla_and_does_not_stall():
    def count(ids):
        return lax.fori_loop(0, 2, lambda _, total: total.at[ids].add(1), jax.numpy.zeros(2, "bfloat16"))

    counted, ids = hloreduce.jit(count), np.zeros(1000, np.int32)
    assert "kernel: " not in counted.explain(ids)
    assert counted(ids).tolist() == [2000, 0]
