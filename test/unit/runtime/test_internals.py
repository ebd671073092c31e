"""What we assume of JAX's internals, and what happens on a JAX that differs."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import hloreduce
from hloreduce.runtime.jax import internals

pytestmark = pytest.mark.cpu

#: XLA adds these in a row and loses the 1. A kernel has the two large terms in one lane, where they cancel.
TELLTALE = np.float32([1e30, 1, *[0] * 30, -1e30, *[0] * 44])


@pytest.mark.parametrize("assumption", internals.ASSUMPTIONS)
def test_this_jax_keeps_an_assumption(assumption):
    assert internals.holds(assumption)


@pytest.mark.parametrize("assumption", internals.ASSUMPTIONS)
def test_a_missing_name_breaks_an_assumption(assumption, monkeypatch):
    module, _, path = next(iter(internals.ASSUMPTIONS[assumption])).partition(":")
    monkeypatch.delattr(f"{module}.{path.partition('.')[0]}")
    assert not internals.holds(assumption)


@pytest.fixture
def changed_jax(monkeypatch):
    monkeypatch.setattr("jax._src.pjit._pjit_lowering", lambda ctx, *arguments, renamed: None)
    internals.problem.cache_clear()
    yield
    internals.problem.cache_clear()


def test_on_a_jax_that_differs_there_is_one_warning_and_then_plain_xla(changed_jax):
    with pytest.warns(UserWarning, match="a nested jit is lowered by one rule.*get no kernels") as caught:
        sums = [hloreduce.jit(lambda x: x.sum())(TELLTALE), hloreduce.reduce(jax.device_put(TELLTALE), "sum")]
        with hloreduce.enable():
            sums.append(jax.jit(lambda x: x.sum())(TELLTALE))
    assert ([each.item() for each in sums], len(caught)) == ([0, 0, 0], 1)
    assert hloreduce.reduce(np.float32([1e30, 1, 2, -1e30, 0]), "sum", exact=True) == 3
    for refused in (lambda: hloreduce.enable(exact=True), lambda: hloreduce.jit(lambda x: x.sum(), exact=True)):
        with pytest.raises(hloreduce.Error, match="exact"):
            refused()


def test_no_other_file_reaches_into_jax():
    reaching = re.compile(r"jax\._src|xla_client|\.module_context|fancy_primitive|manual_axis_type")
    files = Path(hloreduce.__file__).parent.rglob("*.py")
    assert [path.name for path in files if reaching.search(path.read_text(encoding="utf-8"))] == ["internals.py"]
