// RUN: hloreduce-opt %s | hloreduce-opt | FileCheck %s

// CHECK-LABEL: func.func @short_names(
// CHECK-SAME: attributes {iree.module.export}
func @short_names(%x: tensor<4xf32>) -> tensor<4xf32> attributes { iree.module.export } {
  // CHECK: stablehlo.maximum %arg0, %arg0 {name = "max.1"} : tensor<4xf32>
  %0 = xla_hlo.max %x, %x {name = "max.1"} : tensor<4xf32>
  // CHECK-NEXT: stablehlo.multiply
  %1 = xla_hlo.mul %0, %x : tensor<4xf32>
  // CHECK-NEXT: stablehlo.exponential
  %2 = "xla_hlo.exp"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %[[SINE:.*]] = stablehlo.sine
  %3 = "xla_hlo.sin"(%2) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT: return %[[SINE]]
  %4 = "xla_hlo.copy"(%3) : (tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}

// CHECK-LABEL: @reduce
func @reduce(%x: tensor<2x3xf32>) -> tensor<f32> {
  // CHECK: %[[ZERO:.*]] = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  // CHECK: %[[INIT:.*]] = stablehlo.optimization_barrier %[[ZERO]]
  %zero = iree.unfoldable_constant dense<0.0> : tensor<f32>
  // CHECK: stablehlo.reduce(%arg0 init: %[[INIT]]) applies stablehlo.add across dimensions = [1, 0]
  %sum = "xla_hlo.reduce"(%x, %zero) ( {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):  // no predecessors
    %c = "xla_hlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "xla_hlo.return"(%c) : (tensor<f32>) -> ()
  }) {dimensions = dense<[1, 0]> : tensor<2xi64>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: @bare_scalars(%arg0: tensor<f32>) -> (tensor<f32>, tensor<i32>, tensor<i1>)
func @bare_scalars(%x: f32) -> (f32, i32, i1) {
  // CHECK: stablehlo.constant dense<7> : tensor<i32>
  %seven = iree.unfoldable_constant 7 : i32
  // CHECK: stablehlo.constant dense<true> : tensor<i1>
  %true = constant true
  return %x, %seven, %true : f32, i32, i1
}

// CHECK-LABEL: @standard_ops
func @standard_ops(%x: tensor<2xf32>) -> tensor<2xi1> {
  // CHECK: stablehlo.constant {name = "half"} dense<5.000000e-01> : tensor<2xf32>
  %half = constant {name = "half"} dense<0.5> : tensor<2xf32>
  // CHECK: stablehlo.multiply
  %0 = mulf %x, %half : tensor<2xf32>
  // CHECK: stablehlo.add
  %1 = arith.addf %0, %half : tensor<2xf32>
  // CHECK: stablehlo.compare GT
  %2 = cmpf "ogt", %1, %x : tensor<2xf32>
  return %2 : tensor<2xi1>
}

// CHECK-LABEL: @broadcasts
func @broadcasts(%s: tensor<f32>, %v: tensor<2xf32>, %m: tensor<2x3xf32>) {
  // CHECK: stablehlo.broadcast_in_dim %arg0, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %0 = "xla_hlo.broadcast_in_dim"(%s) : (tensor<f32>) -> tensor<4xf32>
  // CHECK: stablehlo.broadcast_in_dim %arg1, dims = [1] : (tensor<2xf32>) -> tensor<5x2xf32>
  %1 = "xla_hlo.broadcast"(%v) {broadcast_sizes = dense<5> : tensor<1xi64>} : (tensor<2xf32>) -> tensor<5x2xf32>
  // CHECK: %[[ROWS:.*]] = stablehlo.broadcast_in_dim %arg1, dims = [0]
  // CHECK: stablehlo.subtract %arg2, %[[ROWS]] : tensor<2x3xf32>
  %2 = "xla_hlo.sub"(%m, %v) {broadcast_dimensions = dense<0> : tensor<1xi64>} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  // CHECK: %[[COLUMNS:.*]] = stablehlo.broadcast_in_dim %arg1, dims = [1]
  // CHECK: stablehlo.add %[[COLUMNS]], %1 : tensor<5x2xf32>
  %3 = chlo.broadcast_add %v, %1 : (tensor<2xf32>, tensor<5x2xf32>) -> tensor<5x2xf32>
  return
}

// CHECK-LABEL: @foreign_attributes
func @foreign_attributes(%m: tensor<2x2xf32>, %s: tensor<f32>, %i: tensor<i32>, %image: tensor<1x4x1xf32>, %filter: tensor<2x1x1xf32>) {
  // CHECK: stablehlo.dot %arg0, %arg0, precision = [DEFAULT, HIGH]
  %0 = "xla_hlo.dot"(%m, %m) {precision_config = ["DEFAULT", "HIGH"]} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: low = [0, 2], high = [1, 1], interior = [0, 0]
  %1 = "xla_hlo.pad"(%m, %s) {edge_padding_low = dense<[0, 2]> : tensor<2xi64>, edge_padding_high = dense<1> : tensor<2xi64>,
    interior_padding = dense<0> : tensor<2xi64>} : (tensor<2x2xf32>, tensor<f32>) -> tensor<3x5xf32>
  // CHECK: stablehlo.concatenate %arg0, %arg0, dim = 1
  %2 = "xla_hlo.concatenate"(%m, %m) {dimension = 1} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x4xf32>
  // CHECK: #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>, slice_sizes = array<i64: 1, 2>
  %3 = "xla_hlo.gather"(%m, %i) {collapsed_slice_dims = dense<0> : tensor<1xi64>, index_vector_dim = 0 : i64, offset_dims = dense<0> : tensor<1xi64>,
    slice_sizes = dense<[1, 2]> : tensor<2xi64>, start_index_map = dense<0> : tensor<1xi64>} : (tensor<2x2xf32>, tensor<i32>) -> tensor<2xf32>
  // CHECK: stablehlo.convolution(
  // CHECK-SAME: dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f]
  // CHECK-SAME: window = {stride = [2], reverse = [false]}
  %4 = "xla_hlo.conv"(%image, %filter) {batch_group_count = 1 : i64, feature_group_count = 1 : i64, dimension_numbers = {
      input_batch_dimension = 0 : i64, input_feature_dimension = 2 : i64, input_spatial_dimensions = dense<1> : tensor<1xi64>,
      kernel_input_feature_dimension = 1 : i64, kernel_output_feature_dimension = 2 : i64, kernel_spatial_dimensions = dense<0> : tensor<1xi64>,
      output_batch_dimension = 0 : i64, output_feature_dimension = 2 : i64, output_spatial_dimensions = dense<1> : tensor<1xi64>},
    window_reversal = dense<false> : tensor<1xi1>, window_strides = dense<2> : tensor<1xi64>} : (tensor<1x4x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
  // CHECK: stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [0]
  %5 = "xla_hlo.dot_general"(%m, %m) {dot_dimension_numbers = {lhs_batching_dimensions = dense<[]> : tensor<0xi64>,
    lhs_contracting_dimensions = dense<1> : tensor<1xi64>, rhs_contracting_dimensions = dense<0> : tensor<1xi64>}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: type = RFFT, length = [2]
  %6 = "xla_hlo.fft"(%m) {fft_length = dense<2> : tensor<1xi64>, fft_type = "RFFT"} : (tensor<2x2xf32>) -> tensor<2x2xcomplex<f32>>
  %shape = xla_hlo.constant dense<3> : tensor<1xi64>
  // CHECK: stablehlo.rng {{.*}}, distribution = NORMAL
  %7 = "xla_hlo.rng_normal"(%s, %s, %shape) : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<3xf32>
  return
}

// CHECK-LABEL: @reduce_to_a_tuple
func @reduce_to_a_tuple(%x: tensor<4xf32>, %zero: tensor<f32>) -> tuple<tensor<f32>, tensor<f32>> {
  // CHECK: %[[BOTH:.*]]:2 = stablehlo.reduce
  // CHECK-NEXT: reducer
  // CHECK-NEXT: %[[SUM:.*]] = stablehlo.add
  // CHECK-NEXT: %[[MOST:.*]] = stablehlo.maximum
  // CHECK-NEXT: stablehlo.return %[[SUM]], %[[MOST]]
  %both = "xla_hlo.reduce"(%x, %x, %zero, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
    %sum = xla_hlo.add %a, %c : tensor<f32>
    %most = xla_hlo.maximum %b, %d : tensor<f32>
    %pair = "xla_hlo.tuple"(%sum, %most) : (tensor<f32>, tensor<f32>) -> tuple<tensor<f32>, tensor<f32>>
    "xla_hlo.return"(%pair) : (tuple<tensor<f32>, tensor<f32>>) -> ()
  }) {dimensions = dense<0> : tensor<1xi64>} : (tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>) -> tuple<tensor<f32>, tensor<f32>>
  // CHECK: stablehlo.tuple %[[BOTH]]#0, %[[BOTH]]#1
  return %both : tuple<tensor<f32>, tensor<f32>>
}
