// The segments walk. The updates form a grid, and an iota along one of its axes names their segments.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// Segment s starts at 10, 20 or 30, and gets 0 + 1 + ... + 999 = 499500. Segment 3 does not exist, so its updates are dropped.
// CHECK-LABEL: EXEC @sums
// CHECK-NEXT:  3xi32=499510 499520 499530
// KERNEL:      kernel: {{.*}}tables
func.func @sums() -> tensor<3xi32> {
  %start = util.unfoldable_constant dense<[10, 20, 30]> : tensor<3xi32>
  %segments = stablehlo.iota dim = 1 : tensor<1000x4xi32>
  %updates = stablehlo.iota dim = 0 : tensor<1000x4xi32>
  %r = "stablehlo.scatter"(%start, %segments, %updates) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>}
    : (tensor<3xi32>, tensor<1000x4xi32>, tensor<1000x4xi32>) -> tensor<3xi32>
  return %r : tensor<3xi32>
}

// Segments 0 and 1 each get 0 to 999. The operand counts too, and segment 2 gets nothing.
// CHECK-LABEL: EXEC @maxima
// CHECK-NEXT:  3xf32=999 5000 -1
// KERNEL:      kernel: {{.*}}tables
func.func @maxima() -> tensor<3xf32> {
  %start = util.unfoldable_constant dense<[0.0, 5000.0, -1.0]> : tensor<3xf32>
  %segments = stablehlo.iota dim = 1 : tensor<1000x2xi32>
  %updates = stablehlo.iota dim = 0 : tensor<1000x2xf32>
  %r = "stablehlo.scatter"(%start, %segments, %updates) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>}
    : (tensor<3xf32>, tensor<1000x2xi32>, tensor<1000x2xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// Each update is the row 0, 1, ..., 255. Segment 0 gets one, segment 1 none and segment 2 five; columns 1 and 255 are shown.
// CHECK-LABEL: EXEC @rows_in_no_order
// CHECK-NEXT:  3x2xf32=[1 255][0 0][5 1275]
// KERNEL:      kernel: {{.*}}sort
func.func @rows_in_no_order() -> tensor<3x2xf32> {
  %start = stablehlo.constant dense<0.0> : tensor<8x256xf32>
  %segments = util.unfoldable_constant dense<[2, 2, -1, 0, 2, 2, 8, 2]> : tensor<8xi32>
  %updates = stablehlo.iota dim = 1 : tensor<8x256xf32>
  %sums = "stablehlo.scatter"(%start, %segments, %updates) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<8x256xf32>, tensor<8xi32>, tensor<8x256xf32>) -> tensor<8x256xf32>
  %r = stablehlo.slice %sums [0:3, 1:256:254] : (tensor<8x256xf32>) -> tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}
