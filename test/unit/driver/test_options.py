"""The options of a user's pass, in a pipeline string."""

import functools

import pytest

import hloreduce
from hloreduce.driver import PASSES
from hloreduce.driver.manager import resolve, run_steps
from hloreduce.passes.pipelines import Pass

MODULE = hloreduce.parse("func.func @f() { return }")


def received(pipeline):
    calls = []

    def split(module, tile, *, scale: "float | None" = None, sizes=(1,), names: list[str] = (), fast=True, tag=""):
        calls.append({"tile": tile, "scale": scale, "sizes": sizes, "names": names, "fast": fast, "tag": tag})
        return module

    run_steps(MODULE, resolve(pipeline, PASSES | {"split": Pass(split, "")}))
    return calls[0]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("tile=2.5", 2.5),
        ("tile=wide", "wide"),
        ("scale=2", 2.0),
        ("sizes=4,8", (4, 8)),
        ("sizes={}", ()),
        ("names=1,b", ["1", "b"]),
        ("fast=false", False),
        ("tag=007", "007"),
        ("tag='a } b'", "a } b"),
    ],
)
def test_an_option_has_its_declared_type(option, value):
    found = received(f"builtin.module(inline, split{{ tile=1 {option} }},canonicalize)")[option.partition("=")[0]]
    assert repr(found) == repr(value)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("split", "needs the option 'tile'"),
        ("split{tiel=1}", "no option 'tiel'; did you mean 'tile'"),
        ("split{tile}", "option 'tile' of pass 'split' needs a value"),
        ("split{tile=1 sizes=2,fast=0}", "is 'fast=0'; expected an integer; a space parts"),
        ("split{tile=1 fast=maybe}", "expected true or false"),
        ("split{tile=1", "unexpected '{'"),
        ("inline{tile=1}", "'inline' takes no options"),
    ],
)
def test_a_bad_option_is_refused(pipeline, message):
    with pytest.raises(hloreduce.Error, match=message):
        received(pipeline)


def test_a_partial_is_named_with_its_options():
    def split(module, tile):
        return None

    with pytest.raises(hloreduce.Error, match=r"pass 'split{tile=128}' returned NoneType"):
        hloreduce.run_passes(MODULE, [functools.partial(split, tile=128)])
