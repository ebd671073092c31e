"""What users are told of their reductions: remarks, names in profiles, and costs."""

import contextlib
import re
import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce

pytestmark = pytest.mark.cpu

X = np.ones((64, 1000), np.float32)


@pytest.fixture(params=["jit", "enable"])
def jit(request):
    with hloreduce.enable() if request.param == "enable" else contextlib.nullcontext():
        yield jax.jit if request.param == "enable" else hloreduce.jit


def remarks(text):
    """The line and the words of each remark. All must point into this file."""
    found = re.findall(rf"(?m)^{re.escape(__file__)}:(\d+):\d+: remark: (.*)", text)
    assert len(found) == len(text.splitlines()), text
    return [(int(line), words) for line, words in found]


def test_a_reduction_in_a_library_is_reported_once_at_the_users_line(tmp_path, capsys):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "library.py").write_text(
        "def totals(xs): return xs and [xs[0].sum(), *totals(xs[1:])]"
    )
    totals = runpy.run_path(str(tmp_path / "site-packages" / "library.py"))["totals"]

    def loss(xs):
        return totals(xs)

    def step(xs):
        return loss(xs)

    with hloreduce.enable(explain=True):
        jax.jit(step)([X[:8], X, X[:8, :999]])
    words = "kernel: sum of f32[64,1000] in step > loss > totals (3 times, in 3 shapes)"
    assert remarks(capsys.readouterr().err) == [(loss.__code__.co_firstlineno + 1, words)]


def test_each_call_of_one_of_jaxs_functions_has_its_own_line():
    def places(x, y):
        first = jnp.argmax(x, 1)
        return first, jnp.argmax(y, 1)

    line, words = places.__code__.co_firstlineno, "kernel: argmax of f32[64,1000] over axis 1 in places"
    found = remarks(hloreduce.jit(places).explain(X, X))
    assert [(at, text.partition(": it shares")[0]) for at, text in found] == [(line + 1, words), (line + 2, words)]


@pytest.mark.parametrize(
    ("function", "subject"),
    [
        (lambda x: x.max(0), "max of f32[64,1000] over axis 0"),
        (lambda x: (x > 0).any(), "any of i1[64,1000]"),
        (lambda x: x.cumsum(1), "cumulative sum of f32[64,1000] over axis 1"),
        (
            lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 9), (1, 1), "SAME"),
            "windowed max of f32[64,1000] over axis 1",
        ),
        (lambda x: jax.ops.segment_sum(x.ravel(), x.ravel().astype(int), 9), "scattered sum of f32[64000]"),
        (lambda x: jax.lax.top_k(x, 3), "top_k of f32[64,1000]"),
        (lambda x: hloreduce.reduce(x, "var", 1), "var of f32[64,1000] over axis 1"),
    ],
)
def test_a_remark_names_the_op_and_the_shape_and_no_schedule(function, subject):
    assert [words for _, words in remarks(hloreduce.jit(function).explain(X))] == [f"kernel: {subject}"]


def test_a_remark_says_why_there_is_no_kernel_or_that_one_is_shared():
    ((_, words),) = remarks(hloreduce.jit(lambda x: x.sum(1), backend="xla").explain(X))
    assert words == "xla: sum of f32[64,1000] over axis 1: the back end is xla"
    found = remarks(hloreduce.jit(lambda x: (x.max(1), x.min(1))).explain(X))
    assert [words.partition("axis 1: ")[2] for _, words in found] == ["it shares a kernel with other reductions"] * 2


def test_a_kernel_keeps_its_name_and_scopes_for_the_profiler(jit, tmp_path):
    def spread(x):
        with jax.named_scope("block"):
            return jnp.var(x, 1)

    compiled = jit(spread).lower(X).compile()
    ((instruction, name),) = re.findall(r'%(\S+) = .*"hloreduce_.*op_name="([^"]*)"', compiled.as_text())
    assert name.startswith("jit(spread)/") and name.endswith("/block/jit(_var)/reduce_sum")
    with jax.profiler.trace(tmp_path):
        compiled(X).block_until_ready()
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    events = {event.name for plane in profile.planes for line in plane.lines for event in line.events}
    assert instruction in events and instruction.startswith("reduce_sum")


def test_cost_analysis_counts_the_work_of_kernels(jit):
    lowered = jit(lambda x, y: ((x * x).sum(1), y @ y)).lower(X, y := X[:, :64])
    for stage in lowered, lowered.compile():
        assert stage.cost_analysis()["flops"] == pytest.approx(2 * X.size + 2 * 64**3, abs=200)
        assert min(stage.cost_analysis().values()) >= 0
    assert stage.cost_analysis()["bytes accessed"] == pytest.approx(X.nbytes + 64 * 4 + 2 * y.nbytes, abs=32)
