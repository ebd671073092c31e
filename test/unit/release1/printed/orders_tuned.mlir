// Printed by release 1: hloreduce-opt --pass-pipeline=tuned
module {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32>, tensor<3xui8>, tensor<3xui8>) {
    %0 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3xf32>)
      stage order = fold, identity = [dense<0.000000e+00> : tensor<f32>, dense<false> : tensor<i1>]
      map() {
        %1 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %2 = hloreduce.index offset = 0, strides = [0, 1] : tensor<i32>
        %3 = stablehlo.constant dense<0> : tensor<i32>
        %4 = stablehlo.compare EQ, %2, %3 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %5 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
        %6 = stablehlo.subtract %5, %1 : tensor<f32>
        %7 = stablehlo.select %4, %6, %1 : tensor<i1>, tensor<f32>
        %8 = stablehlo.constant dense<true> : tensor<i1>
        stablehlo.return %7, %8 : tensor<f32>, tensor<i1>
      } combine(%arg2: tensor<f32>, %arg3: tensor<i1>, %arg4: tensor<f32>, %arg5: tensor<i1>) {
        %9 = stablehlo.subtract %arg2, %arg4 : tensor<f32>
        %10 = stablehlo.select %arg5, %9, %arg2 : tensor<i1>, tensor<f32>
        %11 = stablehlo.select %arg3, %10, %arg4 : tensor<i1>, tensor<f32>
        %12 = stablehlo.or %arg3, %arg5 : tensor<i1>
        stablehlo.return %11, %12 : tensor<f32>, tensor<i1>
      } finish(%arg6: tensor<f32>, %arg7: tensor<i1>) {
        stablehlo.return %arg6 : tensor<f32>
      }
    %13:2 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3xui8>, tensor<3xui8>)
      stage order = kept, identity = [dense<0> : tensor<ui8>, dense<false> : tensor<i1>]
      map() {
        %14 = hloreduce.load %arg1, offset = 0, strides = [40, 1] : tensor<3x40xui8>
        %15 = stablehlo.constant dense<true> : tensor<i1>
        stablehlo.return %14, %15 : tensor<ui8>, tensor<i1>
      } combine(%arg8: tensor<ui8>, %arg9: tensor<i1>, %arg10: tensor<ui8>, %arg11: tensor<i1>) {
        %16 = stablehlo.select %arg11, %arg10, %arg8 : tensor<i1>, tensor<ui8>
        %17 = stablehlo.select %arg9, %16, %arg10 : tensor<i1>, tensor<ui8>
        %18 = stablehlo.or %arg9, %arg11 : tensor<i1>
        stablehlo.return %17, %18 : tensor<ui8>, tensor<i1>
      } finish(%arg12: tensor<ui8>, %arg13: tensor<i1>) {
        stablehlo.return %arg12 : tensor<ui8>
      }
      stage order = any, identity = [dense<0> : tensor<ui8>]
      map(%arg14: tensor<ui8>) {
        %19 = hloreduce.load %arg1, offset = 0, strides = [40, 1] : tensor<3x40xui8>
        stablehlo.return %19 : tensor<ui8>
      } combine(%arg15: tensor<ui8>, %arg16: tensor<ui8>) {
        %20 = stablehlo.add %arg15, %arg16 : tensor<ui8>
        stablehlo.return %20 : tensor<ui8>
      } finish(%arg17: tensor<ui8>, %arg18: tensor<ui8>) {
        stablehlo.return %arg18, %arg17 : tensor<ui8>, tensor<ui8>
      }
    %21 = hloreduce.reduction sizes = [3, 1], dimensions = [1] -> (tensor<3xui8>)
      stage order = any, identity = [dense<0> : tensor<ui8>]
      map() {
        %22 = hloreduce.load %13#1, offset = 0, strides = [1, 0] : tensor<3xui8>
        %23 = stablehlo.add %22, %22 : tensor<ui8>
        stablehlo.return %23 : tensor<ui8>
      } combine(%arg19: tensor<ui8>, %arg20: tensor<ui8>) {
        %24 = stablehlo.add %arg19, %arg20 : tensor<ui8>
        stablehlo.return %24 : tensor<ui8>
      } finish(%arg21: tensor<ui8>) {
        stablehlo.return %arg21 : tensor<ui8>
      }
    return %0, %13#0, %21 : tensor<3xf32>, tensor<3xui8>, tensor<3xui8>
  }
}
