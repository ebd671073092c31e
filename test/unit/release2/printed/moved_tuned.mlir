module @jit_moved attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<2xf32> {jax.result_info = "result[0]"}, tensor<1x1x3xi32> {jax.result_info = "result[1]"}, tensor<3x11xf32> {jax.result_info = "result[2]"}) {
    %0 = stablehlo.slice %arg1 [0:1, 0:4] : (tensor<3x40xui8>) -> tensor<1x4xui8>
    %1 = stablehlo.reshape %0 : (tensor<1x4xui8>) -> tensor<4xui8>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<4xui8>) -> tensor<4x1xui8>
    %3 = stablehlo.convert %2 : (tensor<4x1xui8>) -> tensor<4x1xi32>
    %4 = stablehlo.constant dense<31> : tensor<i32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [] : (tensor<i32>) -> tensor<4x1xi32>
    %6 = stablehlo.and %3, %5 : tensor<4x1xi32>
    %7 = "stablehlo.gather"(%arg0, %6) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 3, 1>} : (tensor<3x40xf32>, tensor<4x1xi32>) -> tensor<4x3xf32>
    %8 = stablehlo.slice %arg0 [0:3, 0:2] : (tensor<3x40xf32>) -> tensor<3x2xf32>
    %9 = stablehlo.constant dense<1> : tensor<i32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [] : (tensor<i32>) -> tensor<4x1xi32>
    %11 = stablehlo.and %6, %10 : tensor<4x1xi32>
    %12 = "stablehlo.scatter"(%8, %11, %7) ({
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
      %13 = stablehlo.maximum %arg2, %arg3 : tensor<f32>
      stablehlo.return %13 : tensor<f32>
    }) {hloreduce.xla = "it has few updates, which XLA makes in place", indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>, unique_indices = false} : (tensor<3x2xf32>, tensor<4x1xi32>, tensor<4x3xf32>) -> tensor<3x2xf32>
    %14 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<3x40xui8>) -> tensor<1x3x40xui8>
    %15 = stablehlo.convert %14 : (tensor<1x3x40xui8>) -> tensor<1x3x40xi32>
    %16 = stablehlo.reshape %6 : (tensor<4x1xi32>) -> tensor<4x1x1xi32>
    %17 = stablehlo.slice %16 [0:3, 0:1, 0:1] : (tensor<4x1x1xi32>) -> tensor<3x1x1xi32>
    %18 = stablehlo.reshape %17 : (tensor<3x1x1xi32>) -> tensor<1x3x1xi32>
    %19 = "stablehlo.convolution"(%15, %18) {batch_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>, feature_group_count = 1 : i64, lhs_dilation = array<i64: 1>, padding = dense<[[1, 0]]> : tensor<1x2xi64>, precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>], rhs_dilation = array<i64: 1>, window_reversal = array<i1: false>, window_strides = array<i64: 16>} : (tensor<1x3x40xi32>, tensor<1x3x1xi32>) -> tensor<1x1x3xi32>
    %20 = stablehlo.transpose %7, dims = [1, 0] : (tensor<4x3xf32>) -> tensor<3x4xf32>
    %21 = "stablehlo.concatenate"(%12, %20) {dimension = 1 : i64} : (tensor<3x2xf32>, tensor<3x4xf32>) -> tensor<3x6xf32>
    %22 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %23 = "stablehlo.pad"(%21, %22) {edge_padding_high = array<i64: 0, 1>, edge_padding_low = array<i64: 0, -1>, interior_padding = array<i64: 0, 1>} : (tensor<3x6xf32>, tensor<f32>) -> tensor<3x11xf32>
    %24 = "stablehlo.dot_general"(%7, %12) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<4x3xf32>, tensor<3x2xf32>) -> tensor<4x2xf32>
    %25 = stablehlo.slice %6 [0:1, 0:1] : (tensor<4x1xi32>) -> tensor<1x1xi32>
    %26 = stablehlo.reshape %25 : (tensor<1x1xi32>) -> tensor<i32>
    %27 = stablehlo.slice %6 [1:2, 0:1] : (tensor<4x1xi32>) -> tensor<1x1xi32>
    %28 = stablehlo.reshape %27 : (tensor<1x1xi32>) -> tensor<i32>
    %29 = "stablehlo.dynamic_slice"(%arg0, %26, %28) {slice_sizes = array<i64: 1, 2>} : (tensor<3x40xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %30 = stablehlo.slice %6 [2:3, 0:1] : (tensor<4x1xi32>) -> tensor<1x1xi32>
    %31 = stablehlo.reshape %30 : (tensor<1x1xi32>) -> tensor<i32>
    %32 = "stablehlo.dynamic_update_slice"(%23, %29, %31, %26) : (tensor<3x11xf32>, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> tensor<3x11xf32>
    %33 = hloreduce.reduction sizes = [4, 2], dimensions = [0] -> (tensor<2xf32>)
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f32>]
      map() {
        %34 = hloreduce.load %24, offset = 0, strides = [2, 1] : tensor<4x2xf32>
        stablehlo.return %34 : tensor<f32>
      } combine(%arg4: tensor<f32>, %arg5: tensor<f32>) {
        %35 = stablehlo.add %arg4, %arg5 : tensor<f32>
        stablehlo.return %35 : tensor<f32>
      } finish(%arg6: tensor<f32>) {
        %36 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %37 = stablehlo.add %36, %arg6 : tensor<f32>
        stablehlo.return %37 : tensor<f32>
      }
    return %33, %19, %32 : tensor<2xf32>, tensor<1x1x3xi32>, tensor<3x11xf32>
  }
}
