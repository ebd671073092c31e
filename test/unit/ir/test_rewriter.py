"""What a rule may ask and report."""

import random
import sys

import pytest

import hloreduce
from hloreduce import ir
from hloreduce.ir.diagnostics import ProgramWarning
from hloreduce.ir.nodes import Function

SCALAR = ir.TensorType((), ir.ELEMENT_TYPES["f32"])
TEXT = """func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %square = stablehlo.multiply %x, %x : tensor<f32>
  %a = stablehlo.abs %square : tensor<f32>
  %b = stablehlo.negate %square : tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}"""


@pytest.mark.parametrize("replace", [lambda b, x: b.apply("add", x, x), lambda b, x: x], ids=["new", "old"])
def test_the_users_of_a_replacement(replace):
    module = hloreduce.parse(TEXT)
    users, seen = ir.users(module), []

    def rule(op, b):
        if op.name == "stablehlo.multiply":
            return [replace(b, op.operands[0])]
        assert op in b.users(op.operands[0])
        seen.extend([user.name for user in each] for each in (b.users(op.operands[0]), users[op.operands[0]]))

    rewritten = ir.rewrite(module, rule)
    assert seen == [["stablehlo.abs", "stablehlo.negate"]] * 4
    assert [op.name for op in users[module.functions[0].body.arguments[0]]] == ["stablehlo.multiply"]
    with pytest.raises(hloreduce.Error, match="a module that does not hold this value"):
        ir.users(hloreduce.parse(TEXT)).get(rewritten.functions[0].body.returns[0], [])


def program(seed, size):
    rng = random.Random(seed)

    def fill(b, values, count, depth):
        for _ in range(count):
            if depth and rng.random() < 0.2:
                branch = ir.build_region((), lambda inner, seen=tuple(values): fill(inner, list(seen), 3, depth - 1))
                values += b.op("stablehlo.case", [rng.choice(values)], [SCALAR], None, [branch])
            else:
                values.append(b.apply("add", *rng.choices(values[-5:], k=2)))
        return [rng.choice(values)]

    return hloreduce.Module((Function("main", ir.build_region([SCALAR], lambda b, x: fill(b, [x], size, 2))),))


@pytest.mark.parametrize("seed", range(20))
def test_users_are_those_of_the_module_that_stopping_now_would_give(seed):
    module = program(seed, 12)

    def rewritten(steps):
        rng, offered, answer = random.Random(seed), [], []

        def rule(op, b):
            offered.append(op)
            if len(offered) == steps + 1:
                answer.extend((value, b.users(value)) for value in (*op.operands, *op.results))
            if len(offered) > steps:
                return None
            b.users(op.operands[0] if rng.random() < 0.5 else op.result)
            choice = rng.randrange(4)
            if choice == 0:
                return [op.operands[0]]
            if choice == 1:
                negated = b.apply("negate", op.operands[0])
                assert b.users(negated) == []
                return b.op(op.name, [negated, *op.operands[1:]], [SCALAR], None, op.regions)

        return ir.rewrite(module, rule), answer

    for steps in range(len(list(module.walk()))):
        result, answer = rewritten(steps)
        body = result.functions[0].body
        regions = [body, *(region for op in body.walk() for region in op.regions)]
        everything = [(op.name, op.operands) for op in body.walk()] + [("return", each.returns) for each in regions]
        for value, users in answer:
            expected = [each for each in everything if value in each[1]]
            assert sorted([(op.name, op.operands) for op in users], key=hash) == sorted(expected, key=hash)


def test_asking_at_every_op_takes_linear_work():
    def calls(size):
        module, events = program(0, size), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            ir.rewrite(module, lambda op, b: [b.apply("negate", op.operands[0])] if b.users(op.operands[0]) else None)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(800) < 6 * calls(200)


def test_a_rule_reports_at_its_op():
    def rule(op, b):
        if op.name == "stablehlo.multiply":
            return b.warn(op, "a square")
        b.error(op, f"no {op.name}")
        raise AssertionError

    with (
        pytest.warns(ProgramWarning, match="<string>:2:13: warning: a square"),
        pytest.raises(hloreduce.Error) as caught,
    ):
        ir.rewrite(hloreduce.parse(TEXT), rule)
    errors = caught.value, *caught.value.others
    assert [(each.location.line, each.message) for each in errors] == [
        (3, "no stablehlo.abs"),
        (4, "no stablehlo.negate"),
    ]
