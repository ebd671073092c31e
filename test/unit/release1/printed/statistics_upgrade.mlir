// Printed by release 1: hloreduce-opt --pass-pipeline=upgrade
module @jit_floats attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32> {jax.result_info = "result[0]"}, tensor<3xf32> {jax.result_info = "result[1]"}, tensor<3xi32> {jax.result_info = "result[2]"}, tensor<5xbf16> {jax.result_info = "result[3]"}, tensor<3xi32> {jax.result_info = "result[4]"}, tensor<1x5xf32> {jax.result_info = "result[5]"}) {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = func.call @_var(%arg0, %0) : (tensor<3x40xf32>, tensor<i32>) -> tensor<3xf32>
    %2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %3 = stablehlo.reduce(%arg0 init: %2) applies stablehlo.maximum across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
    %4 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %6 = stablehlo.maximum %5, %3 : tensor<3xf32>
    %7 = stablehlo.is_finite %6 : (tensor<3xf32>) -> tensor<3xi1>
    %8 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %10 = stablehlo.select %7, %6, %9 : tensor<3xi1>, tensor<3xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %13 = stablehlo.subtract %arg0, %12 : tensor<3x40xf32>
    %14 = stablehlo.exponential %13 : tensor<3x40xf32>
    %15 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %16 = stablehlo.reduce(%14 init: %15) applies stablehlo.add across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
    %17 = stablehlo.abs %16 : tensor<3xf32>
    %18 = stablehlo.log %17 : tensor<3xf32>
    %19 = stablehlo.add %18, %10 : tensor<3xf32>
    %20 = func.call @argmax(%arg0) : (tensor<3x40xf32>) -> tensor<3xi32>
    %21 = stablehlo.convert %arg0 : (tensor<3x40xf32>) -> tensor<3x40xbf16>
    %22 = stablehlo.constant dense<0xFF80> : tensor<bf16>
    %23 = stablehlo.reduce(%21 init: %22) applies stablehlo.maximum across dimensions = [0] : (tensor<3x40xbf16>, tensor<bf16>) -> tensor<40xbf16>
    %24 = stablehlo.slice %23 [0:5] : (tensor<40xbf16>) -> tensor<5xbf16>
    %25 = stablehlo.convert %arg1 : (tensor<3x40xui8>) -> tensor<3x40xi32>
    %26 = stablehlo.constant dense<0> : tensor<i32>
    %27 = stablehlo.reduce(%25 init: %26) applies stablehlo.add across dimensions = [1] : (tensor<3x40xi32>, tensor<i32>) -> tensor<3xi32>
    %28 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %29 = stablehlo.broadcast_in_dim %28, dims = [] : (tensor<f32>) -> tensor<f32>
    %30 = "stablehlo.reduce_window"(%arg0, %29) ({
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
      %31 = stablehlo.add %arg2, %arg3 : tensor<f32>
      stablehlo.return %31 : tensor<f32>
    }) {base_dilations = array<i64: 1, 1>, padding = dense<0> : tensor<2x2xi64>, window_dilations = array<i64: 1, 1>, window_dimensions = array<i64: 3, 4>, window_strides = array<i64: 1, 8>} : (tensor<3x40xf32>, tensor<f32>) -> tensor<1x5xf32>
    return %1, %19, %20, %24, %27, %30 : tensor<3xf32>, tensor<3xf32>, tensor<3xi32>, tensor<5xbf16>, tensor<3xi32>, tensor<1x5xf32>
  }
  func.func private @_var(%arg0: tensor<3x40xf32>, %arg1: tensor<i32>) -> tensor<3xf32> {
    %0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%arg0 init: %0) applies stablehlo.add across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
    %3 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
    %5 = stablehlo.divide %2, %4 : tensor<3x1xf32>
    %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %7 = stablehlo.subtract %arg0, %6 : tensor<3x40xf32>
    %8 = chlo.square %7 : tensor<3x40xf32> -> tensor<3x40xf32>
    %9 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %10 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %11 = stablehlo.subtract %10, %9 : tensor<f32>
    %12 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %13 = stablehlo.reduce(%8 init: %12) applies stablehlo.add across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
    %14 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %15 = stablehlo.divide %13, %14 : tensor<3xf32>
    %16 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %17 = stablehlo.compare GT, %11, %16, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %18 = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %19 = func.call @_where(%17, %15, %18) : (tensor<i1>, tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
    return %19 : tensor<3xf32>
  }
  func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<3xf32>, %arg2: tensor<f32>) -> tensor<3xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<i1>, tensor<3xf32>
    return %2 : tensor<3xf32>
  }
  func.func private @argmax(%arg0: tensor<3x40xf32>) -> tensor<3xi32> {
    %0 = stablehlo.iota dim = 1 : tensor<3x40xi32>
    %1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %2 = stablehlo.constant dense<0> : tensor<i32>
    %3:2 = stablehlo.reduce(%arg0 init: %1), (%0 init: %2) across dimensions = [1] : (tensor<3x40xf32>, tensor<3x40xi32>, tensor<f32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>) {
      %4 = stablehlo.compare GT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %5 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.or %4, %5 : tensor<i1>
      %7 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %8 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %9 = stablehlo.and %7, %8 : tensor<i1>
      %10 = stablehlo.or %6, %9 : tensor<i1>
      %11 = stablehlo.select %6, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %12 = stablehlo.select %10, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %11, %12 : tensor<f32>, tensor<i32>
    }
    return %3#1 : tensor<3xi32>
  }
}
