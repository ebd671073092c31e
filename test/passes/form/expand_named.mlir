// RUN: hloreduce-opt %s --expand-named | FileCheck %s

// The squares of f32 are summed in f64, so that none overflows.
// CHECK-LABEL: @norm
// CHECK:         hloreduce.reduction sizes = [4, 8], dimensions = [1]
// CHECK:           stablehlo.multiply {{.*}} : tensor<f64>
// CHECK:           stablehlo.add {{.*}} : tensor<f64>
// CHECK:           stablehlo.sqrt
func.func @norm(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  %r = "hloreduce.reduce"(%x) {kind = "norm2", dimensions = array<i64: 1>} : (tensor<4x8xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// `form-selection` later sees that little of the sort is read.
// CHECK-LABEL: @median
// CHECK:         stablehlo.sort
func.func @median(%x: tensor<4x9xf32>) -> tensor<4xf32> {
  %r = "hloreduce.reduce"(%x) {kind = "median", dimensions = array<i64: 1>} : (tensor<4x9xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @negative_a_plain_reduce
// CHECK-NEXT:    stablehlo.reduce(%arg0 init: %arg1)
func.func @negative_a_plain_reduce(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<f32> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
