"""The attributes of StableHLO that have named fields. The names are those of its specification."""

from __future__ import annotations

import operator
from dataclasses import dataclass, fields
from typing import ClassVar


@dataclass(frozen=True)
class Record:
    """`str(record)` is the MLIR spelling. Any sequence of integers serves for a field that lists axes."""

    mnemonic: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(field.default) is tuple:
                object.__setattr__(self, field.name, tuple(map(operator.index, value)))
            elif type(field.default) is int:
                object.__setattr__(self, field.name, operator.index(value))

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return f"#stablehlo.{self.mnemonic}<{self.contents}>"

    @property
    def contents(self) -> str:
        """What stands between the angle brackets. As in StableHLO, an empty list is left out."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return ", ".join(f"{name} = {_spelt(value)}" for name, value in values if self._shows(name, value))

    @staticmethod
    def _shows(name: str, value: object) -> bool:
        return value != () and (name, value) != ("index_vector_dim", 0)


def _spelt(value: object) -> str:
    return str(list(value)) if isinstance(value, tuple) else str(value).lower() if type(value) is bool else str(value)


@dataclass(frozen=True, kw_only=True)
class DotDimensionNumbers(Record):
    """The `dot_dimension_numbers` of a `dot_general`."""

    mnemonic = "dot"

    lhs_batching_dimensions: tuple[int, ...] = ()
    rhs_batching_dimensions: tuple[int, ...] = ()
    lhs_contracting_dimensions: tuple[int, ...] = ()
    rhs_contracting_dimensions: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DotAlgorithm(Record):
    """The `algorithm` of a `dot_general`. Types are given by name, such as "tf32"."""

    mnemonic = "dot_algorithm"

    lhs_precision_type: str = "f32"
    rhs_precision_type: str = "f32"
    accumulation_type: str = "f32"
    lhs_component_count: int = 1
    rhs_component_count: int = 1
    num_primitive_operations: int = 1
    allow_imprecise_accumulation: bool = False


@dataclass(frozen=True, kw_only=True)
class GatherDimensionNumbers(Record):
    """The `dimension_numbers` of a `gather`."""

    mnemonic = "gather"

    offset_dims: tuple[int, ...] = ()
    collapsed_slice_dims: tuple[int, ...] = ()
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()
    start_index_map: tuple[int, ...] = ()
    index_vector_dim: int = 0


@dataclass(frozen=True, kw_only=True)
class ScatterDimensionNumbers(Record):
    """The `scatter_dimension_numbers` of a `scatter`."""

    mnemonic = "scatter"

    update_window_dims: tuple[int, ...] = ()
    inserted_window_dims: tuple[int, ...] = ()
    input_batching_dims: tuple[int, ...] = ()
    scatter_indices_batching_dims: tuple[int, ...] = ()
    scatter_dims_to_operand_dims: tuple[int, ...] = ()
    index_vector_dim: int = 0

    @property
    def as_gather(self) -> GatherDimensionNumbers:
        """The gather that reads the elements which this scatter writes."""
        return GatherDimensionNumbers(
            offset_dims=self.update_window_dims,
            collapsed_slice_dims=self.inserted_window_dims,
            operand_batching_dims=self.input_batching_dims,
            start_indices_batching_dims=self.scatter_indices_batching_dims,
            start_index_map=self.scatter_dims_to_operand_dims,
            index_vector_dim=self.index_vector_dim,
        )


@dataclass(frozen=True, kw_only=True)
class ConvDimensionNumbers(Record):
    """The `dimension_numbers` of a `convolution`."""

    mnemonic = "conv"

    input_batch_dimension: int = 0
    input_feature_dimension: int = 0
    input_spatial_dimensions: tuple[int, ...] = ()
    kernel_input_feature_dimension: int = 0
    kernel_output_feature_dimension: int = 0
    kernel_spatial_dimensions: tuple[int, ...] = ()
    output_batch_dimension: int = 0
    output_feature_dimension: int = 0
    output_spatial_dimensions: tuple[int, ...] = ()

    @property
    def input_axes(self) -> tuple[int, ...]:
        """The batch, the features, then the spatial axes."""
        return self.input_batch_dimension, self.input_feature_dimension, *self.input_spatial_dimensions

    @property
    def kernel_axes(self) -> tuple[int, ...]:
        """The input features, the output features, then the spatial axes."""
        return (
            self.kernel_input_feature_dimension,
            self.kernel_output_feature_dimension,
            *self.kernel_spatial_dimensions,
        )

    @property
    def output_axes(self) -> tuple[int, ...]:
        """The batch, the features, then the spatial axes."""
        return self.output_batch_dimension, self.output_feature_dimension, *self.output_spatial_dimensions

    @property
    def contents(self) -> str:
        """Such as `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, unless an axis has no role or two."""
        layouts = []
        for letters, axes in ("bf", self.input_axes), ("io", self.kernel_axes), ("bf", self.output_axes):
            if sorted(axes) != list(range(len(axes))):
                return f"raw {super().contents}"
            roles = [*letters, *map(str, range(len(axes) - 2))]
            layouts.append(f"[{', '.join(roles[axes.index(axis)] for axis in range(len(axes)))}]")
        return "{}x{}->{}".format(*layouts)


RECORDS: dict[str, type[Record]] = {
    each.mnemonic: each
    for each in (
        DotDimensionNumbers,
        DotAlgorithm,
        GatherDimensionNumbers,
        ScatterDimensionNumbers,
        ConvDimensionNumbers,
    )
}
