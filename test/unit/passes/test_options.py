"""The options of a user's pass, in a pipeline string."""

import pytest

import hloreduce

MODULE = hloreduce.parse("func.func @f() { return }")


def received(pipeline):
    calls = []

    def split(module, tile, *, scale: "float | None" = None, sizes=(1,), names: list[str] = (), fast=True, tag=""):
        calls.append({"tile": tile, "scale": scale, "sizes": sizes, "names": names, "fast": fast, "tag": tag})
        return module

    hloreduce.run_passes(MODULE, pipeline, plugins={"split": split})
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
