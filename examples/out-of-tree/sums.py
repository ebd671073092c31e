"""Recognizing the ops that the passes of this project work on."""


def is_sum(op):
    """Whether `op` adds up one tensor along one axis."""
    if op.name != "stablehlo.reduce" or len(op.results) != 1 or len(op.attributes["dimensions"]) != 1:
        return False
    (body,) = op.regions
    return (
        [inner.name for inner in body.ops] == ["stablehlo.add"]
        and set(body.ops[0].operands) == set(body.arguments)
        and body.returns == body.ops[0].results
        and op.result.element == op.operands[0].element
    )
