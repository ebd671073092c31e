"""Questions about attributes that are kept as text."""

import pytest

from hloreduce.ir.attributes import ArrayAttr, Verbatim
from hloreduce.syntax.verbatim import dialects_in, mesh_group_size, strings_in

MESH = '#stablehlo.mesh<axes=[#stablehlo.mesh_axis<name = "x", size = 2>, #stablehlo.mesh_axis<name = "y", size = 3>]>'


def test_a_string_is_only_text():
    attribute = ArrayAttr((Verbatim(r'#sdy<manual_axes{"#tf.a", "b\"!c"}>'), "#d.e", Verbatim("tensor<!f.g>")))
    assert (dialects_in(attribute), strings_in(attribute)) == ({"sdy", "f"}, {'"#tf.a"', r'"b\"!c"'})


@pytest.mark.parametrize(
    ("axes", "size"), [(['"y"'], 3), (['"x"', '"y"'], 6), (['"z"'], None), (['"y", sub_axis_info = (1)3'], None)]
)
def test_the_size_of_a_group_of_mesh_axes(axes, size):
    listed = ", ".join(f"#stablehlo.axis_ref<name = {axis}>" for axis in axes)
    assert (
        mesh_group_size(Verbatim(f"#stablehlo.replica_group_mesh_axes<mesh = {MESH}, axes = [{listed}]>"), {}) == size
    )
    named = Verbatim(f"#stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [{listed}]>")
    assert mesh_group_size(named, {"mesh": Verbatim('#sdy.mesh<["x"=2, "y"=3]>')}) == size
