// RUN: hloreduce-opt %s --clip-scatters | filecheck %s
// RUN: hloreduce-run %s
// RUN: hloreduce-run %s --backend=xla
// RUN: hloreduce-run %s --backend=reference
// RUN: hloreduce-run %s --exact

// XLA alone would drop the two windows that lie partly outside.
// CHECK-LABEL: @windows_at_the_edges
// CHECK:         stablehlo.pad
// CHECK:         (tensor<2x9xf32>, tensor<6x2xi64>, tensor<6x3xf32>)
func.func @windows_at_the_edges() {
  %x = stablehlo.constant dense<0.0> : tensor<2x5xf32>
  %at = stablehlo.constant dense<[[0, -2], [1, 3], [0, 2], [1, 127], [1, -128], [2, 0]]> : tensor<6x2xi8>
  %row = stablehlo.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %v = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<3xf32>) -> tensor<6x3xf32>
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>}
    : (tensor<2x5xf32>, tensor<6x2xi8>, tensor<6x3xf32>) -> tensor<2x5xf32>
  check.expect_eq_const %sum, dense<[[4.0, 0.0, 1.0, 2.0, 4.0], [0.0, 0.0, 0.0, 1.0, 2.0]]> : tensor<2x5xf32>
  return
}

// CHECK-LABEL: @negative_known_to_fit
// CHECK-NOT:     stablehlo.pad
func.func @negative_known_to_fit() {
  %x = stablehlo.constant dense<0> : tensor<4xi32>
  %at = stablehlo.constant dense<2> : tensor<1xi32>
  %v = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %set = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    stablehlo.return %b : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}
    : (tensor<4xi32>, tensor<1xi32>, tensor<2xi32>) -> tensor<4xi32>
  check.expect_eq_const %set, dense<[0, 0, 1, 2]> : tensor<4xi32>
  return
}
