// RUN: hloreduce-opt %s --mlir-print-op-generic | hloreduce-opt | FileCheck %s

// Each op prints as it is written here, which is how StableHLO prints it.

// CHECK-LABEL: @owned
func.func @owned(%arg0: tensor<2x4xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>, %arg3: tensor<1x4x2xf32>, %arg4: tensor<2x2x3xf32>) {
  // CHECK-NEXT: = stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [1]
  %0 = stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [1] : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT: = stablehlo.dot_general %arg0, %arg0, batching_dims = [0] x [0], contracting_dims = [] x [], precision = [DEFAULT, HIGHEST] {my.tag}
  %1 = stablehlo.dot_general %arg0, %arg0, batching_dims = [0] x [0], contracting_dims = [] x [], precision = [DEFAULT, HIGHEST] {my.tag} : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4x4xf32>
  // CHECK-NEXT: = stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [1], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false>
  %2 = stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [1], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT{LITERAL}: = stablehlo.convolution(%arg3, %arg4) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {stride = [2], pad = [[1, -1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>]}
  %3 = stablehlo.convolution(%arg3, %arg4) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {stride = [2], pad = [[1, -1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>]} : (tensor<1x4x2xf32>, tensor<2x2x3xf32>) -> tensor<3x1x3xf32>
  // CHECK-NEXT: = stablehlo.convolution(%arg3, %arg4) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
  %4 = stablehlo.convolution(%arg3, %arg4) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<2x2x3xf32>) -> tensor<1x3x3xf32>
  // CHECK-NEXT: = stablehlo.pad %arg0, %arg1, low = [0, -1], high = [1, 0], interior = [0, 1]
  %5 = stablehlo.pad %arg0, %arg1, low = [0, -1], high = [1, 0], interior = [0, 1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<3x6xf32>
  // CHECK-NEXT: = stablehlo.concatenate %arg0, %arg0, dim = 1
  %6 = stablehlo.concatenate %arg0, %arg0, dim = 1 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x8xf32>
  // CHECK-NEXT: = stablehlo.slice %arg0 [0:1, 0:4:2]
  %7 = stablehlo.slice %arg0 [0:1, 0:4:2] : (tensor<2x4xf32>) -> tensor<1x2xf32>
  // CHECK-NEXT: = stablehlo.dynamic_slice %arg0, %arg2, %arg2, sizes = [1, 2]
  %8 = stablehlo.dynamic_slice %arg0, %arg2, %arg2, sizes = [1, 2] : (tensor<2x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  // CHECK-NEXT: = stablehlo.dynamic_update_slice %arg0, %8, %arg2, %arg2
  %9 = stablehlo.dynamic_update_slice %arg0, %8, %arg2, %arg2 : (tensor<2x4xf32>, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> tensor<2x4xf32>
  // CHECK-NEXT: = stablehlo.complex %arg1, %arg1 : tensor<complex<f32>>
  %10 = stablehlo.complex %arg1, %arg1 : tensor<complex<f32>>
  // CHECK-NEXT: = "stablehlo.gather"(%arg0, %arg2) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>, slice_sizes = array<i64: 1, 4>}> {my.tag}
  %11 = "stablehlo.gather"(%arg0, %arg2) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>, slice_sizes = array<i64: 1, 4>}> {my.tag} : (tensor<2x4xf32>, tensor<i32>) -> tensor<4xf32>
  // CHECK-NEXT: = call @same(%arg1)
  %12 = call @same(%arg1) : (tensor<f32>) -> tensor<f32>
  return
}

// CHECK-LABEL: @foreign
func.func @foreign(%arg0: tensor<4x4xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>, %arg3: tensor<2xi64>, %arg4: tensor<2xui64>) {
  // CHECK-NEXT: = stablehlo.reverse %arg0, dims = [0] : tensor<4x4xf32>
  %0 = stablehlo.reverse %arg0, dims = [0] : tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.dot %arg0, %arg0
  %1 = stablehlo.dot %arg0, %arg0 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.dot %arg0, %arg0, precision = [HIGH, HIGH]
  %2 = stablehlo.dot %arg0, %arg0, precision = [HIGH, HIGH] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.einsum %arg0, %arg0, config = "ab,bc->ac"
  %3 = stablehlo.einsum %arg0, %arg0, config = "ab,bc->ac" : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.cholesky %arg0, lower = true : tensor<4x4xf32>
  %4 = stablehlo.cholesky %arg0, lower = true : tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.fft %arg0, type = RFFT, length = [4]
  %5 = stablehlo.fft %arg0, type = RFFT, length = [4] : (tensor<4x4xf32>) -> tensor<4x3xcomplex<f32>>
  // CHECK-NEXT: = stablehlo.reduce_precision %arg0, format = e8m7 : tensor<4x4xf32>
  %6 = stablehlo.reduce_precision %arg0, format = e8m7 : tensor<4x4xf32>
  // CHECK-NEXT: = stablehlo.rng %arg1, %arg1, %arg3, distribution = NORMAL
  %7 = stablehlo.rng %arg1, %arg1, %arg3, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.rng_bit_generator %arg4, algorithm = THREE_FRY
  %8:2 = stablehlo.rng_bit_generator %arg4, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui32>)
  // CHECK-NEXT: = stablehlo.get_dimension_size %7, dim = 1
  %9 = stablehlo.get_dimension_size %7, dim = 1 : (tensor<?x?xf32>) -> tensor<i32>
  // CHECK-NEXT: = stablehlo.dynamic_iota %arg3, dim = 0
  %10 = stablehlo.dynamic_iota %arg3, dim = 0 : (tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.dynamic_reshape %arg0, %arg3
  %11 = stablehlo.dynamic_reshape %arg0, %arg3 : (tensor<4x4xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.dynamic_broadcast_in_dim %arg1, %arg3, dims = []
  %12 = stablehlo.dynamic_broadcast_in_dim %arg1, %arg3, dims = [] : (tensor<f32>, tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.dynamic_pad %arg0, %arg1, %arg3, %arg3, %arg3
  %13 = stablehlo.dynamic_pad %arg0, %arg1, %arg3, %arg3, %arg3 : (tensor<4x4xf32>, tensor<f32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.real_dynamic_slice %arg0, %arg3, %arg3, %arg3
  %14 = stablehlo.real_dynamic_slice %arg0, %arg3, %arg3, %arg3 : (tensor<4x4xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<?x?xf32>
  // CHECK-NEXT: = stablehlo.create_token : !stablehlo.token
  %15 = stablehlo.create_token : !stablehlo.token
  // CHECK-NEXT: = stablehlo.after_all %15, %15 : !stablehlo.token
  %16 = stablehlo.after_all %15, %15 : !stablehlo.token
  // CHECK-NEXT: = stablehlo.partition_id : tensor<ui32>
  %17 = stablehlo.partition_id : tensor<ui32>
  // CHECK-NEXT: = stablehlo.composite "my.same" %arg1 {decomposition = @same}
  %18 = stablehlo.composite "my.same" %arg1 {decomposition = @same} : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: = chlo.erf %arg1 : tensor<f32> -> tensor<f32>
  %19 = chlo.erf %arg1 : tensor<f32> -> tensor<f32>
  // CHECK-NEXT: = chlo.next_after %arg1, %arg1 : tensor<f32>, tensor<f32> -> tensor<f32>
  %20 = chlo.next_after %arg1, %arg1 : tensor<f32>, tensor<f32> -> tensor<f32>
  // CHECK-NEXT: = chlo.broadcast_add %7, %10
  %21 = chlo.broadcast_add %7, %10 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  // CHECK-NEXT: = chlo.top_k(%arg0, k = 2) : tensor<4x4xf32> -> (tensor<4x2xf32>, tensor<4x2xi32>)
  %22:2 = chlo.top_k(%arg0, k = 2) : tensor<4x4xf32> -> (tensor<4x2xf32>, tensor<4x2xi32>)
  // CHECK-NEXT: = stablehlo.while(%arg5 = %arg2, %arg6 = %arg1) : tensor<i32>, tensor<f32> attributes {my.tag}
  %23:2 = stablehlo.while(%arg5 = %arg2, %arg6 = %arg1) : tensor<i32>, tensor<f32> attributes {my.tag}
  // CHECK-NEXT: cond {
  cond {
    // CHECK-NEXT: = stablehlo.compare LT, %arg5, %arg2
    %24 = stablehlo.compare LT, %arg5, %arg2 : (tensor<i32>, tensor<i32>) -> tensor<i1>
    // CHECK-NEXT: stablehlo.return %24 : tensor<i1>
    stablehlo.return %24 : tensor<i1>
  // CHECK-NEXT: } do {
  } do {
    // CHECK-NEXT: = func.call @same(%arg6)
    %25 = func.call @same(%arg6) : (tensor<f32>) -> tensor<f32>
    // CHECK-NEXT: stablehlo.return %arg5, %25 : tensor<i32>, tensor<f32>
    stablehlo.return %arg5, %25 : tensor<i32>, tensor<f32>
  }
  return
}

func.func private @same(%arg0: tensor<f32>) -> tensor<f32> {
  return %arg0 : tensor<f32>
}
