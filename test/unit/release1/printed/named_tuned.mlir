// Printed by release 1: hloreduce-opt --pass-pipeline=tuned
module {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3x1xf32>, tensor<3xf64>, tensor<3xf32>, tensor<3xi32>, tensor<3xf32>) {
    %0:5 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3x1xf32>, tensor<3xf64>, tensor<3xf32>, tensor<3xi32>, tensor<3xf32>)
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f64>, dense<-0.000000e+00> : tensor<f64>, dense<0xFF800000> : tensor<f32>, dense<2147483647> : tensor<i32>, dense<-0.000000e+00> : tensor<f32>]
      map() {
        %1 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %2 = stablehlo.convert %1 : (tensor<f32>) -> tensor<f64>
        %3 = stablehlo.multiply %2, %2 : tensor<f64>
        %4 = stablehlo.abs %1 : tensor<f32>
        %5 = hloreduce.index offset = 0, strides = [0, 1] : tensor<i32>
        %6 = stablehlo.constant dense<0xFF800000> : tensor<f32>
        %7 = stablehlo.compare EQ, %1, %1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %8 = stablehlo.select %7, %4, %6 : tensor<i1>, tensor<f32>
        %9 = stablehlo.constant dense<2147483647> : tensor<i32>
        %10 = stablehlo.select %7, %5, %9 : tensor<i1>, tensor<i32>
        %11 = hloreduce.load %arg1, offset = 0, strides = [40, 1] : tensor<3x40xui8>
        %12 = stablehlo.convert %11 : (tensor<ui8>) -> tensor<i1>
        %13 = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
        %14 = stablehlo.select %12, %1, %13 : tensor<i1>, tensor<f32>
        stablehlo.return %3, %2, %8, %10, %14 : tensor<f64>, tensor<f64>, tensor<f32>, tensor<i32>, tensor<f32>
      } combine(%arg2: tensor<f64>, %arg3: tensor<f64>, %arg4: tensor<f32>, %arg5: tensor<i32>, %arg6: tensor<f32>, %arg7: tensor<f64>, %arg8: tensor<f64>, %arg9: tensor<f32>, %arg10: tensor<i32>, %arg11: tensor<f32>) {
        %15 = stablehlo.add %arg2, %arg7 : tensor<f64>
        %16 = stablehlo.add %arg3, %arg8 : tensor<f64>
        %17 = stablehlo.compare LT, %arg5, %arg10 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %18 = stablehlo.compare GE, %arg4, %arg9 : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %19 = stablehlo.compare NE, %arg4, %arg4 : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %20 = stablehlo.or %18, %19 : tensor<i1>
        %21 = stablehlo.compare GE, %arg9, %arg4 : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %22 = stablehlo.compare NE, %arg9, %arg9 : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %23 = stablehlo.or %21, %22 : tensor<i1>
        %24 = stablehlo.not %23 : tensor<i1>
        %25 = stablehlo.select %17, %20, %24 : tensor<i1>, tensor<i1>
        %26 = stablehlo.select %25, %arg4, %arg9 : tensor<i1>, tensor<f32>
        %27 = stablehlo.select %25, %arg5, %arg10 : tensor<i1>, tensor<i32>
        %28 = stablehlo.add %arg6, %arg11 : tensor<f32>
        stablehlo.return %15, %16, %26, %27, %28 : tensor<f64>, tensor<f64>, tensor<f32>, tensor<i32>, tensor<f32>
      } finish(%arg12: tensor<f64>, %arg13: tensor<f64>, %arg14: tensor<f32>, %arg15: tensor<i32>, %arg16: tensor<f32>) {
        %29 = stablehlo.constant dense<0.000000e+00> : tensor<f64>
        %30 = stablehlo.add %29, %arg12 : tensor<f64>
        %31 = stablehlo.sqrt %30 : tensor<f64>
        %32 = stablehlo.convert %31 : (tensor<f64>) -> tensor<f32>
        %33 = stablehlo.constant dense<4.000000e+01> : tensor<f64>
        %34 = stablehlo.add %29, %arg13 : tensor<f64>
        %35 = stablehlo.divide %34, %33 : tensor<f64>
        %36 = stablehlo.constant dense<2147483647> : tensor<i32>
        %37 = stablehlo.compare EQ, %arg15, %36 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %38 = stablehlo.constant dense<-1> : tensor<i32>
        %39 = stablehlo.select %37, %38, %arg15 : tensor<i1>, tensor<i32>
        %40 = stablehlo.constant dense<0x7FC00000> : tensor<f32>
        %41 = stablehlo.select %37, %40, %arg14 : tensor<i1>, tensor<f32>
        %42 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %43 = stablehlo.add %42, %arg16 : tensor<f32>
        %44 = stablehlo.convert %43 : (tensor<f32>) -> tensor<f64>
        %45 = stablehlo.constant dense<2.000000e+00> : tensor<f64>
        %46 = stablehlo.multiply %44, %45 : tensor<f64>
        %47 = stablehlo.convert %41 : (tensor<f32>) -> tensor<f64>
        %48 = stablehlo.multiply %45, %47 : tensor<f64>
        %49 = stablehlo.add %46, %48 : tensor<f64>
        %50 = stablehlo.convert %49 : (tensor<f64>) -> tensor<f32>
        stablehlo.return %35, %32, %41, %39, %50 : tensor<f64>, tensor<f32>, tensor<f32>, tensor<i32>, tensor<f32>
      }
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f64>]
      map(%arg17: tensor<f64>, %arg18: tensor<f32>, %arg19: tensor<f32>, %arg20: tensor<i32>, %arg21: tensor<f32>) {
        %51 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %52 = stablehlo.convert %51 : (tensor<f32>) -> tensor<f64>
        %53 = stablehlo.subtract %52, %arg17 : tensor<f64>
        %54 = stablehlo.multiply %53, %53 : tensor<f64>
        stablehlo.return %54 : tensor<f64>
      } combine(%arg22: tensor<f64>, %arg23: tensor<f64>) {
        %55 = stablehlo.add %arg22, %arg23 : tensor<f64>
        stablehlo.return %55 : tensor<f64>
      } finish(%arg24: tensor<f64>, %arg25: tensor<f64>, %arg26: tensor<f32>, %arg27: tensor<f32>, %arg28: tensor<i32>, %arg29: tensor<f32>) {
        %56 = stablehlo.constant dense<0.000000e+00> : tensor<f64>
        %57 = stablehlo.constant dense<3.900000e+01> : tensor<f64>
        %58 = stablehlo.add %56, %arg24 : tensor<f64>
        %59 = stablehlo.divide %58, %57 : tensor<f64>
        stablehlo.return %arg26, %59, %arg27, %arg28, %arg29 : tensor<f32>, tensor<f64>, tensor<f32>, tensor<i32>, tensor<f32>
      }
    return %0#0, %0#1, %0#2, %0#3, %0#4 : tensor<3x1xf32>, tensor<3xf64>, tensor<3xf32>, tensor<3xi32>, tensor<3xf32>
  }
}
