module @jit_marked attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<f32> {jax.result_info = "result"}) {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2:4 = "stablehlo.while"(%arg0, %0, %0, %1) ({
    ^bb0(%arg2: tensor<3x40xf32>, %arg3: tensor<i32>, %arg4: tensor<i32>, %arg5: tensor<f32>):
      %3 = stablehlo.constant dense<1000> : tensor<i32>
      %4 = stablehlo.compare LT, %arg3, %3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %4 : tensor<i1>
    }, {
    ^bb0(%arg6: tensor<3x40xf32>, %arg7: tensor<i32>, %arg8: tensor<i32>, %arg9: tensor<f32>):
      %5 = stablehlo.constant dense<1> : tensor<i32>
      %6 = stablehlo.add %arg8, %5 : tensor<i32>
      %7 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
      %8 = stablehlo.divide %arg9, %7 : tensor<f32>
      %9 = stablehlo.slice %arg6 [0:1, 0:4] : (tensor<3x40xf32>) -> tensor<1x4xf32>
      %10 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
      %11 = stablehlo.reduce(%9 init: %10) applies stablehlo.add across dimensions = [0, 1] {hloreduce.xla = "a kernel would stop XLA compiling this small loop as a whole"} : (tensor<1x4xf32>, tensor<f32>) -> tensor<f32>
      %12 = stablehlo.add %8, %11 : tensor<f32>
      %13 = stablehlo.add %arg7, %5 : tensor<i32>
      stablehlo.return %arg6, %13, %6, %12 : tensor<3x40xf32>, tensor<i32>, tensor<i32>, tensor<f32>
    }) : (tensor<3x40xf32>, tensor<i32>, tensor<i32>, tensor<f32>) -> (tensor<3x40xf32>, tensor<i32>, tensor<i32>, tensor<f32>)
    return %2#3 : tensor<f32>
  }
}
