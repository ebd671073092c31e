// RUN: hloreduce-opt %s --form-products --fuse-factors | FileCheck %s
// RUN: hloreduce-opt %s --form-products --fuse-factors -o %t
// RUN: hloreduce-run %t --function=holes_and_edges --input="1x1x3xf32=1 2 3" --input="1x1x2xf32=1 10" | FileCheck --check-prefix=RESULT %s
// RUN: hloreduce-run %t --function=holes_and_edges --input="1x1x3xf32=1 2 3" --input="1x1x2xf32=1 10" --backend=xla | FileCheck --check-prefix=RESULT %s
// RUN: hloreduce-run %t --function=holes_and_edges --input="1x1x3xf32=1 2 3" --input="1x1x2xf32=1 10" --backend=reference | FileCheck --check-prefix=RESULT %s

// The padded input is 0 1 0 2 0 3 0 0.
// CHECK-LABEL: @holes_and_edges
// CHECK-NOT:     stablehlo.pad
// CHECK:         %[[PLACE:.*]] = hloreduce.index offset = 0, strides = [1, 1]
// CHECK:         "hloreduce.padded_load"(%arg0, %{{.*}}, %[[PLACE]]) {base_dilations = array<i64: 2>, extents = array<i64: 3>, padding_low = array<i64: 1>
// RESULT:      1x1x7xf32={{\[+}}10 1 20 2 30 3 0]
func.func @holes_and_edges(%x: tensor<1x1x3xf32>, %w: tensor<1x1x2xf32>) -> tensor<1x1x7xf32> {
  %r = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {pad = [[1, 2]], lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x3xf32>, tensor<1x1x2xf32>) -> tensor<1x1x7xf32>
  return %r : tensor<1x1x7xf32>
}

// The rows of the matrix lie side by side, and so must the three vectors.
// CHECK-LABEL: @small_factor_is_transposed
// CHECK:         stablehlo.transpose %arg1
// CHECK:         hloreduce.load %arg0, offset = 0, strides = [300, 0, 1]
// CHECK:         hloreduce.load {{.*}} strides = [0, 300, 1]
func.func @small_factor_is_transposed(%w: tensor<500x300xf32>, %x: tensor<300x3xf32>) -> tensor<500x3xf32> {
  %r = stablehlo.dot_general %w, %x, contracting_dims = [1] x [0] : (tensor<500x300xf32>, tensor<300x3xf32>) -> tensor<500x3xf32>
  return %r : tensor<500x3xf32>
}

// CHECK-LABEL: @negative_padding_of_ones
// CHECK:         %[[PADDED:.*]] = stablehlo.pad
// CHECK:         hloreduce.load %[[PADDED]],
func.func @negative_padding_of_ones(%x: tensor<1x1x30xf32>, %w: tensor<1x1x3xf32>) -> tensor<1x1x30xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %p = stablehlo.pad %x, %one, low = [0, 0, 2], high = [0, 0, 0], interior = [0, 0, 0] : (tensor<1x1x30xf32>, tensor<f32>) -> tensor<1x1x32xf32>
  %r = stablehlo.convolution(%p, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x32xf32>, tensor<1x1x3xf32>) -> tensor<1x1x30xf32>
  return %r : tensor<1x1x30xf32>
}
