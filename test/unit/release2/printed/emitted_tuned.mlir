module @jit_emitted attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3x4xf32> {jax.result_info = "result[0]"}, tensor<3x1xf32> {jax.result_info = "result[1]"}) {
    %0:2 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3xf32>, tensor<3xf32>)
      stage order = any, identity = [dense<-2147483648> : tensor<i32>]
      map() {
        %1 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %2 = stablehlo.bitcast_convert %1 : (tensor<f32>) -> tensor<i32>
        %3 = stablehlo.constant dense<31> : tensor<i32>
        %4 = stablehlo.shift_right_arithmetic %2, %3 : tensor<i32>
        %5 = stablehlo.constant dense<2147483647> : tensor<i32>
        %6 = stablehlo.and %4, %5 : tensor<i32>
        %7 = stablehlo.xor %2, %6 : tensor<i32>
        %8 = stablehlo.constant dense<-8388607> : tensor<i32>
        %9 = stablehlo.add %7, %8 : tensor<i32>
        stablehlo.return %9 : tensor<i32>
      } combine(%arg2: tensor<i32>, %arg3: tensor<i32>) {
        %10 = stablehlo.maximum %arg2, %arg3 : tensor<i32>
        stablehlo.return %10 : tensor<i32>
      } finish(%arg4: tensor<i32>) {
        %11 = stablehlo.constant dense<-8388607> : tensor<i32>
        %12 = stablehlo.subtract %arg4, %11 : tensor<i32>
        %13 = stablehlo.constant dense<31> : tensor<i32>
        %14 = stablehlo.shift_right_arithmetic %12, %13 : tensor<i32>
        %15 = stablehlo.constant dense<2147483647> : tensor<i32>
        %16 = stablehlo.and %14, %15 : tensor<i32>
        %17 = stablehlo.xor %12, %16 : tensor<i32>
        %18 = stablehlo.bitcast_convert %17 : (tensor<i32>) -> tensor<f32>
        stablehlo.return %18 : tensor<f32>
      }
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f32>]
      map(%arg5: tensor<f32>) {
        %19 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %20 = stablehlo.subtract %19, %arg5 : tensor<f32>
        %21 = stablehlo.exponential %20 : tensor<f32>
        stablehlo.return %21 : tensor<f32>
      } combine(%arg6: tensor<f32>, %arg7: tensor<f32>) {
        %22 = stablehlo.add %arg6, %arg7 : tensor<f32>
        stablehlo.return %22 : tensor<f32>
      } finish(%arg8: tensor<f32>, %arg9: tensor<f32>) {
        %23 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %24 = stablehlo.add %23, %arg8 : tensor<f32>
        stablehlo.return %arg9, %24 : tensor<f32>, tensor<f32>
      }
    %25 = stablehlo.broadcast_in_dim %0#0, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
    %26 = hloreduce.reduction sizes = [3, 4], dimensions = [] -> (tensor<3x4xf32>)
      emit() {
        %27 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %28 = hloreduce.load %0#0, offset = 0, strides = [1, 0] : tensor<3xf32>
        %29 = stablehlo.subtract %27, %28 : tensor<f32>
        %30 = stablehlo.exponential %29 : tensor<f32>
        %31 = hloreduce.load %0#1, offset = 0, strides = [1, 0] : tensor<3xf32>
        %32 = stablehlo.divide %30, %31 : tensor<f32>
        stablehlo.return %32 : tensor<f32>
      }
    return %26, %25 : tensor<3x4xf32>, tensor<3x1xf32>
  }
}
