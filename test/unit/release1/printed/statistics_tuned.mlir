// Printed by release 1: hloreduce-opt --pass-pipeline=tuned
module @jit_floats attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32> {jax.result_info = "result[0]"}, tensor<3xf32> {jax.result_info = "result[1]"}, tensor<3xi32> {jax.result_info = "result[2]"}, tensor<5xbf16> {jax.result_info = "result[3]"}, tensor<3xi32> {jax.result_info = "result[4]"}, tensor<1x5xf32> {jax.result_info = "result[5]"}) {
    %0:3 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3xf32>, tensor<3xf32>, tensor<3xi32>)
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f32>, dense<-2147483648> : tensor<i32>, dense<-2147483648> : tensor<i32>, dense<2147483647> : tensor<i32>]
      map() {
        %1 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %2 = hloreduce.index offset = 0, strides = [0, 1] : tensor<i32>
        %3 = stablehlo.bitcast_convert %1 : (tensor<f32>) -> tensor<i32>
        %4 = stablehlo.constant dense<31> : tensor<i32>
        %5 = stablehlo.shift_right_arithmetic %3, %4 : tensor<i32>
        %6 = stablehlo.constant dense<2147483647> : tensor<i32>
        %7 = stablehlo.and %5, %6 : tensor<i32>
        %8 = stablehlo.xor %3, %7 : tensor<i32>
        %9 = stablehlo.constant dense<-8388607> : tensor<i32>
        %10 = stablehlo.add %8, %9 : tensor<i32>
        %11 = stablehlo.bitcast_convert %1 : (tensor<f32>) -> tensor<i32>
        %12 = stablehlo.constant dense<31> : tensor<i32>
        %13 = stablehlo.shift_right_arithmetic %11, %12 : tensor<i32>
        %14 = stablehlo.constant dense<2147483647> : tensor<i32>
        %15 = stablehlo.and %13, %14 : tensor<i32>
        %16 = stablehlo.xor %11, %15 : tensor<i32>
        %17 = stablehlo.subtract %16, %13 : tensor<i32>
        %18 = stablehlo.constant dense<-8388608> : tensor<i32>
        %19 = stablehlo.add %17, %18 : tensor<i32>
        %20 = stablehlo.constant dense<2130706433> : tensor<i32>
        %21 = stablehlo.minimum %19, %20 : tensor<i32>
        stablehlo.return %1, %10, %21, %2 : tensor<f32>, tensor<i32>, tensor<i32>, tensor<i32>
      } combine(%arg2: tensor<f32>, %arg3: tensor<i32>, %arg4: tensor<i32>, %arg5: tensor<i32>, %arg6: tensor<f32>, %arg7: tensor<i32>, %arg8: tensor<i32>, %arg9: tensor<i32>) {
        %22 = stablehlo.add %arg2, %arg6 : tensor<f32>
        %23 = stablehlo.maximum %arg3, %arg7 : tensor<i32>
        %24 = stablehlo.compare LT, %arg5, %arg9 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %25 = stablehlo.compare GT, %arg4, %arg8 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %26 = stablehlo.compare GE, %arg4, %arg8 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %27 = stablehlo.and %24, %26 : tensor<i1>
        %28 = stablehlo.or %25, %27 : tensor<i1>
        %29 = stablehlo.maximum %arg4, %arg8 : tensor<i32>
        %30 = stablehlo.select %28, %arg5, %arg9 : tensor<i1>, tensor<i32>
        stablehlo.return %22, %23, %29, %30 : tensor<f32>, tensor<i32>, tensor<i32>, tensor<i32>
      } finish(%arg10: tensor<f32>, %arg11: tensor<i32>, %arg12: tensor<i32>, %arg13: tensor<i32>) {
        %31 = stablehlo.constant dense<-8388607> : tensor<i32>
        %32 = stablehlo.subtract %arg11, %31 : tensor<i32>
        %33 = stablehlo.constant dense<31> : tensor<i32>
        %34 = stablehlo.shift_right_arithmetic %32, %33 : tensor<i32>
        %35 = stablehlo.constant dense<2147483647> : tensor<i32>
        %36 = stablehlo.and %34, %35 : tensor<i32>
        %37 = stablehlo.xor %32, %36 : tensor<i32>
        %38 = stablehlo.bitcast_convert %37 : (tensor<i32>) -> tensor<f32>
        %39 = stablehlo.constant dense<-8388608> : tensor<i32>
        %40 = stablehlo.subtract %arg12, %39 : tensor<i32>
        %41 = stablehlo.constant dense<31> : tensor<i32>
        %42 = stablehlo.shift_right_arithmetic %40, %41 : tensor<i32>
        %43 = stablehlo.constant dense<2147483647> : tensor<i32>
        %44 = stablehlo.and %42, %43 : tensor<i32>
        %45 = stablehlo.xor %40, %44 : tensor<i32>
        %46 = stablehlo.subtract %45, %42 : tensor<i32>
        %47 = stablehlo.bitcast_convert %46 : (tensor<i32>) -> tensor<f32>
        %48 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %49 = stablehlo.add %48, %arg10 : tensor<f32>
        %50 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
        %51 = stablehlo.divide %49, %50 : tensor<f32>
        %52 = stablehlo.constant dense<0xFF800000> : tensor<f32>
        %53 = stablehlo.maximum %52, %38 : tensor<f32>
        %54 = stablehlo.is_finite %53 : (tensor<f32>) -> tensor<i1>
        %55 = stablehlo.select %54, %53, %48 : tensor<i1>, tensor<f32>
        %56 = stablehlo.constant dense<0> : tensor<i32>
        %57 = stablehlo.compare GT, %52, %47, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %58 = stablehlo.constant dense<false> : tensor<i1>
        %59 = stablehlo.or %57, %58 : tensor<i1>
        %60 = stablehlo.compare EQ, %52, %47, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %61 = stablehlo.compare LT, %56, %arg13, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %62 = stablehlo.and %60, %61 : tensor<i1>
        %63 = stablehlo.or %59, %62 : tensor<i1>
        %64 = stablehlo.select %63, %56, %arg13 : tensor<i1>, tensor<i32>
        stablehlo.return %51, %55, %64 : tensor<f32>, tensor<f32>, tensor<i32>
      }
      stage order = any, identity = [dense<-0.000000e+00> : tensor<f32>, dense<-0.000000e+00> : tensor<f32>]
      map(%arg14: tensor<f32>, %arg15: tensor<f32>, %arg16: tensor<i32>) {
        %65 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %66 = stablehlo.subtract %65, %arg14 : tensor<f32>
        %67 = stablehlo.multiply %66, %66 : tensor<f32>
        %68 = stablehlo.subtract %65, %arg15 : tensor<f32>
        %69 = stablehlo.exponential %68 : tensor<f32>
        stablehlo.return %67, %69 : tensor<f32>, tensor<f32>
      } combine(%arg17: tensor<f32>, %arg18: tensor<f32>, %arg19: tensor<f32>, %arg20: tensor<f32>) {
        %70 = stablehlo.add %arg17, %arg19 : tensor<f32>
        %71 = stablehlo.add %arg18, %arg20 : tensor<f32>
        stablehlo.return %70, %71 : tensor<f32>, tensor<f32>
      } finish(%arg21: tensor<f32>, %arg22: tensor<f32>, %arg23: tensor<f32>, %arg24: tensor<f32>, %arg25: tensor<i32>) {
        %72 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %73 = stablehlo.add %72, %arg21 : tensor<f32>
        %74 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
        %75 = stablehlo.divide %73, %74 : tensor<f32>
        %76 = stablehlo.add %72, %arg22 : tensor<f32>
        %77 = stablehlo.abs %76 : tensor<f32>
        %78 = stablehlo.log %77 : tensor<f32>
        %79 = stablehlo.add %78, %arg24 : tensor<f32>
        stablehlo.return %75, %79, %arg25 : tensor<f32>, tensor<f32>, tensor<i32>
      }
    %80 = hloreduce.reduction sizes = [3, 40], dimensions = [0] -> (tensor<40xbf16>)
      stage order = any, identity = [dense<-32768> : tensor<i16>]
      map() {
        %81 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %82 = stablehlo.convert %81 : (tensor<f32>) -> tensor<bf16>
        %83 = stablehlo.bitcast_convert %82 : (tensor<bf16>) -> tensor<i16>
        %84 = stablehlo.constant dense<15> : tensor<i16>
        %85 = stablehlo.shift_right_arithmetic %83, %84 : tensor<i16>
        %86 = stablehlo.constant dense<32767> : tensor<i16>
        %87 = stablehlo.and %85, %86 : tensor<i16>
        %88 = stablehlo.xor %83, %87 : tensor<i16>
        %89 = stablehlo.constant dense<-127> : tensor<i16>
        %90 = stablehlo.add %88, %89 : tensor<i16>
        stablehlo.return %90 : tensor<i16>
      } combine(%arg26: tensor<i16>, %arg27: tensor<i16>) {
        %91 = stablehlo.maximum %arg26, %arg27 : tensor<i16>
        stablehlo.return %91 : tensor<i16>
      } finish(%arg28: tensor<i16>) {
        %92 = stablehlo.constant dense<-127> : tensor<i16>
        %93 = stablehlo.subtract %arg28, %92 : tensor<i16>
        %94 = stablehlo.constant dense<15> : tensor<i16>
        %95 = stablehlo.shift_right_arithmetic %93, %94 : tensor<i16>
        %96 = stablehlo.constant dense<32767> : tensor<i16>
        %97 = stablehlo.and %95, %96 : tensor<i16>
        %98 = stablehlo.xor %93, %97 : tensor<i16>
        %99 = stablehlo.bitcast_convert %98 : (tensor<i16>) -> tensor<bf16>
        stablehlo.return %99 : tensor<bf16>
      }
    %100 = hloreduce.reduction sizes = [3, 40], dimensions = [1] -> (tensor<3xi32>)
      stage order = any, identity = [dense<0> : tensor<ui16>]
      map() {
        %101 = hloreduce.load %arg1, offset = 0, strides = [40, 1] : tensor<3x40xui8>
        %102 = stablehlo.convert %101 : (tensor<ui8>) -> tensor<ui16>
        stablehlo.return %102 : tensor<ui16>
      } combine(%arg29: tensor<ui16>, %arg30: tensor<ui16>) {
        %103 = stablehlo.add %arg29, %arg30 : tensor<ui16>
        stablehlo.return %103 : tensor<ui16>
      } finish(%arg31: tensor<ui16>) {
        %104 = stablehlo.convert %arg31 : (tensor<ui16>) -> tensor<i32>
        stablehlo.return %104 : tensor<i32>
      }
    %105 = hloreduce.reduction sizes = [1, 3, 5, 4], dimensions = [1, 3] -> (tensor<1x5xf32>)
      stage order = fold, identity = [dense<-0.000000e+00> : tensor<f32>]
      map() {
        %106 = hloreduce.load %arg0, offset = 0, strides = [0, 40, 8, 1] : tensor<3x40xf32>
        stablehlo.return %106 : tensor<f32>
      } combine(%arg32: tensor<f32>, %arg33: tensor<f32>) {
        %107 = stablehlo.add %arg32, %arg33 : tensor<f32>
        stablehlo.return %107 : tensor<f32>
      } finish(%arg34: tensor<f32>) {
        %108 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %109 = stablehlo.add %108, %arg34 : tensor<f32>
        stablehlo.return %109 : tensor<f32>
      }
    %110 = stablehlo.slice %80 [0:5] : (tensor<40xbf16>) -> tensor<5xbf16>
    return %0#0, %0#1, %0#2, %110, %100, %105 : tensor<3xf32>, tensor<3xf32>, tensor<3xi32>, tensor<5xbf16>, tensor<3xi32>, tensor<1x5xf32>
  }
}
