// RUN: hloreduce-opt %s --form-products | FileCheck %s

// Narrow floats are multiplied and added in f32, and rounded once.
// CHECK-LABEL: @vector_times_matrix
// CHECK:         hloreduce.reduction sizes = [500, 300], dimensions = [1]
// CHECK:         hloreduce.load %arg0, offset = 0, strides = [0, 1]
// CHECK:         hloreduce.load %arg1, offset = 0, strides = [1, 500]
// CHECK:         stablehlo.multiply {{.*}} : tensor<f32>
// CHECK:         stablehlo.add {{.*}}hloreduce.fused
// CHECK:         stablehlo.convert {{.*}} -> tensor<bf16>
func.func @vector_times_matrix(%x: tensor<300xbf16>, %w: tensor<300x500xbf16>) -> tensor<500xbf16> {
  %r = stablehlo.dot_general %x, %w, contracting_dims = [0] x [0] : (tensor<300xbf16>, tensor<300x500xbf16>) -> tensor<500xbf16>
  return %r : tensor<500xbf16>
}

// The windows are a view of the padded input.
// CHECK-LABEL: @depthwise
// CHECK:         %[[PADDED:.*]] = stablehlo.pad %arg0, {{.*}}low = [0, 2, 0], high = [0, 0, 0]
// CHECK:         hloreduce.reduction sizes = [2, 50, 16, 3], dimensions = [3]
// CHECK:         hloreduce.load %[[PADDED]], offset = 0, strides = [832, 16, 1, 16]
// CHECK:         hloreduce.load %arg1, offset = 0, strides = [0, 0, 1, 16]
func.func @depthwise(%x: tensor<2x50x16xf32>, %w: tensor<3x1x16xf32>) -> tensor<2x50x16xf32> {
  %r = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[2, 0]]}
    {batch_group_count = 1 : i64, feature_group_count = 16 : i64} : (tensor<2x50x16xf32>, tensor<3x1x16xf32>) -> tensor<2x50x16xf32>
  return %r : tensor<2x50x16xf32>
}

// CHECK-LABEL: @negative_dense_product
// CHECK-NEXT:    stablehlo.dot_general
func.func @negative_dense_product(%a: tensor<64x300xf32>, %b: tensor<300x500xf32>) -> tensor<64x500xf32> {
  %r = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<64x300xf32>, tensor<300x500xf32>) -> tensor<64x500xf32>
  return %r : tensor<64x500xf32>
}

// An algorithm asks for roundings of its own.
// CHECK-LABEL: @negative_algorithm
// CHECK-NEXT:    stablehlo.dot_general
func.func @negative_algorithm(%x: tensor<300xf32>, %w: tensor<300x500xf32>) -> tensor<500xf32> {
  %r = stablehlo.dot_general %x, %w, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16,
    rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
    num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<300xf32>, tensor<300x500xf32>) -> tensor<500xf32>
  return %r : tensor<500xf32>
}

// CHECK-LABEL: @negative_many_channels
// CHECK-NEXT:    stablehlo.convolution
func.func @negative_many_channels(%x: tensor<2x50x32xf32>, %w: tensor<3x32x32xf32>) -> tensor<2x48x32xf32> {
  %r = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x50x32xf32>, tensor<3x32x32xf32>) -> tensor<2x48x32xf32>
  return %r : tensor<2x48x32xf32>
}
