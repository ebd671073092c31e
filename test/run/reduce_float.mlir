// Sums, a maximum and a minimum over each set of axes, on every back end.
//
// RUN: hloreduce-run %s --explain 2> %t | filecheck --match-full-lines %s
// RUN: filecheck --check-prefix=EXPLAIN %s < %t
// RUN: hloreduce-run %s --backend=xla | filecheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | filecheck --match-full-lines %s

// EXPLAIN-COUNT-10: reduce_float.mlir:{{[0-9]+}}:{{[0-9]+}}: remark: {{.*}}kernel

// CHECK-LABEL: EXEC @reduce_sum_1x10xf32
// CHECK-NEXT:  1xf32=55
func.func @reduce_sum_1x10xf32() -> tensor<1xf32> {
  %x = util.unfoldable_constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0]]> : tensor<1x10xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
      : (tensor<1x10xf32>, tensor<f32>) -> tensor<1xf32>
  return %result : tensor<1xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_max_1x10xf32
// CHECK-NEXT:  1xf32=10
func.func @reduce_max_1x10xf32() -> tensor<1xf32> {
  %x = util.unfoldable_constant dense<[[3.0, 7.0, 1.0, 10.0, 4.0, 9.0, 2.0, 8.0, 6.0, 5.0]]> : tensor<1x10xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [1]
      : (tensor<1x10xf32>, tensor<f32>) -> tensor<1xf32>
  return %result : tensor<1xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_min_5x1x1xf32
// CHECK-NEXT:  5xf32=1 2 3 4 5
func.func @reduce_min_5x1x1xf32() -> tensor<5xf32> {
  %x = util.unfoldable_constant dense<[[[1.0]], [[2.0]], [[3.0]], [[4.0]], [[5.0]]]> : tensor<5x1x1xf32>
  %init = util.unfoldable_constant dense<999.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.minimum across dimensions = [1, 2]
      : (tensor<5x1x1xf32>, tensor<f32>) -> tensor<5xf32>
  return %result : tensor<5xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_2x3xf32_dim0
// CHECK-NEXT:  3xf32=5 7 9
func.func @reduce_sum_2x3xf32_dim0() -> tensor<3xf32> {
  %x = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<3xf32>
  return %result : tensor<3xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_2x3xf32_dim1
// CHECK-NEXT:  2xf32=6 15
func.func @reduce_sum_2x3xf32_dim1() -> tensor<2xf32> {
  %x = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return %result : tensor<2xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_4x2x3xf32_dim0
// CHECK-NEXT:  2x3xf32=[4 8 12][16 20 24]
func.func @reduce_sum_4x2x3xf32_dim0() -> tensor<2x3xf32> {
  %matrix = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = stablehlo.broadcast_in_dim %matrix, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %result : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_4x2x3xf32_dim1
// CHECK-NEXT:  4x3xf32=[5 7 9][5 7 9][5 7 9][5 7 9]
func.func @reduce_sum_4x2x3xf32_dim1() -> tensor<4x3xf32> {
  %matrix = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = stablehlo.broadcast_in_dim %matrix, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
      : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<4x3xf32>
  return %result : tensor<4x3xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_4x2x3xf32_dim2
// CHECK-NEXT:  4x2xf32=[6 15][6 15][6 15][6 15]
func.func @reduce_sum_4x2x3xf32_dim2() -> tensor<4x2xf32> {
  %matrix = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = stablehlo.broadcast_in_dim %matrix, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [2]
      : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<4x2xf32>
  return %result : tensor<4x2xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_4x2x3xf32_dims_0_1
// CHECK-NEXT:  3xf32=20 28 36
func.func @reduce_sum_4x2x3xf32_dims_0_1() -> tensor<3xf32> {
  %matrix = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = stablehlo.broadcast_in_dim %matrix, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0, 1]
      : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<3xf32>
  return %result : tensor<3xf32>
}

// -----

// CHECK-LABEL: EXEC @reduce_sum_4x2x3xf32_dims_0_1_2
// CHECK-NEXT:  f32=84
func.func @reduce_sum_4x2x3xf32_dims_0_1_2() -> tensor<f32> {
  %matrix = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = stablehlo.broadcast_in_dim %matrix, dims = [1, 2] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %init = util.unfoldable_constant dense<0.0> : tensor<f32>
  %result = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0, 1, 2]
      : (tensor<4x2x3xf32>, tensor<f32>) -> tensor<f32>
  return %result : tensor<f32>
}
