// RUN: hloreduce-opt %s --form-segments --compare-segments | FileCheck %s

// CHECK-LABEL: @pairs
// CHECK:         hloreduce.reduction sizes = [100, 4, 2], dimensions = [2]
// CHECK:           stablehlo.compare EQ
// CHECK-NOT:     hloreduce.segments
func.func @pairs(%x: tensor<100x4xi32>, %ids: tensor<100x2xi32>, %terms: tensor<100x2xi32>) -> tensor<100x4xi32> {
  %r = "stablehlo.scatter"(%x, %ids, %terms) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>}
    : (tensor<100x4xi32>, tensor<100x2xi32>, tensor<100x2xi32>) -> tensor<100x4xi32>
  return %r : tensor<100x4xi32>
}

// Most comparisons would find nothing.
// CHECK-LABEL: @negative_many_segments
// CHECK:         hloreduce.segments
func.func @negative_many_segments(%x: tensor<100x400xi32>, %ids: tensor<100x2xi32>, %terms: tensor<100x2xi32>) -> tensor<100x400xi32> {
  %r = "stablehlo.scatter"(%x, %ids, %terms) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>}
    : (tensor<100x400xi32>, tensor<100x2xi32>, tensor<100x2xi32>) -> tensor<100x400xi32>
  return %r : tensor<100x400xi32>
}
