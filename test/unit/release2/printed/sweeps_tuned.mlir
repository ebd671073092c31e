module @jit_sweeps attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<5xi32> {jax.result_info = "result[0]"}, tensor<3x4xf32> {jax.result_info = "result[1]"}, tensor<1x3xf32> {jax.result_info = "result[2]"}, tensor<1x20xf32> {jax.result_info = "result[3]"}) {
    %0 = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
    %1 = hloreduce.reduction sizes = [1, 1, 3, 20], dimensions = [3] -> (tensor<1x3xf32>)
      stage order = any, identity = [dense<-2147483648> : tensor<i32>]
      map() {
        %2 = hloreduce.load %arg0, offset = 0, strides = [0, 0, 10, 1] : tensor<3x40xf32>
        %3 = stablehlo.bitcast_convert %2 : (tensor<f32>) -> tensor<i32>
        %4 = stablehlo.constant dense<31> : tensor<i32>
        %5 = stablehlo.shift_right_arithmetic %3, %4 : tensor<i32>
        %6 = stablehlo.constant dense<2147483647> : tensor<i32>
        %7 = stablehlo.and %5, %6 : tensor<i32>
        %8 = stablehlo.xor %3, %7 : tensor<i32>
        %9 = stablehlo.constant dense<-8388607> : tensor<i32>
        %10 = stablehlo.add %8, %9 : tensor<i32>
        stablehlo.return %10 : tensor<i32>
      } combine(%arg2: tensor<i32>, %arg3: tensor<i32>) {
        %11 = stablehlo.maximum %arg2, %arg3 : tensor<i32>
        stablehlo.return %11 : tensor<i32>
      } finish(%arg4: tensor<i32>) {
        %12 = stablehlo.constant dense<-8388607> : tensor<i32>
        %13 = stablehlo.subtract %arg4, %12 : tensor<i32>
        %14 = stablehlo.constant dense<31> : tensor<i32>
        %15 = stablehlo.shift_right_arithmetic %13, %14 : tensor<i32>
        %16 = stablehlo.constant dense<2147483647> : tensor<i32>
        %17 = stablehlo.and %15, %16 : tensor<i32>
        %18 = stablehlo.xor %13, %17 : tensor<i32>
        %19 = stablehlo.bitcast_convert %18 : (tensor<i32>) -> tensor<f32>
        stablehlo.return %19 : tensor<f32>
      }
    %20 = hloreduce.reduction sizes = [40], dimensions = [] {scan = "reverse", scan_dimension = 0 : i64} -> (tensor<40xi32>)
      stage order = any, identity = [dense<0> : tensor<ui16>]
      map() {
        %21 = hloreduce.load %arg1, offset = 0, strides = [1] : tensor<3x40xui8>
        %22 = stablehlo.convert %21 : (tensor<ui8>) -> tensor<ui16>
        stablehlo.return %22 : tensor<ui16>
      } combine(%arg5: tensor<ui16>, %arg6: tensor<ui16>) {
        %23 = stablehlo.add %arg5, %arg6 : tensor<ui16>
        stablehlo.return %23 : tensor<ui16>
      } finish(%arg7: tensor<ui16>) {
        %24 = stablehlo.convert %arg7 : (tensor<ui16>) -> tensor<i32>
        stablehlo.return %24 : tensor<i32>
      }
    %25 = hloreduce.reduction sizes = [3, 40], dimensions = [] {scan = "forward", scan_dimension = 1 : i64} -> (tensor<3x40xf32>)
      stage order = any, identity = [dense<-2147483648> : tensor<i32>]
      map() {
        %26 = hloreduce.load %arg0, offset = 0, strides = [40, 1] : tensor<3x40xf32>
        %27 = stablehlo.bitcast_convert %26 : (tensor<f32>) -> tensor<i32>
        %28 = stablehlo.constant dense<31> : tensor<i32>
        %29 = stablehlo.shift_right_arithmetic %27, %28 : tensor<i32>
        %30 = stablehlo.constant dense<2147483647> : tensor<i32>
        %31 = stablehlo.and %29, %30 : tensor<i32>
        %32 = stablehlo.xor %27, %31 : tensor<i32>
        %33 = stablehlo.constant dense<-8388607> : tensor<i32>
        %34 = stablehlo.add %32, %33 : tensor<i32>
        stablehlo.return %34 : tensor<i32>
      } combine(%arg8: tensor<i32>, %arg9: tensor<i32>) {
        %35 = stablehlo.maximum %arg8, %arg9 : tensor<i32>
        stablehlo.return %35 : tensor<i32>
      } finish(%arg10: tensor<i32>) {
        %36 = stablehlo.constant dense<-8388607> : tensor<i32>
        %37 = stablehlo.subtract %arg10, %36 : tensor<i32>
        %38 = stablehlo.constant dense<31> : tensor<i32>
        %39 = stablehlo.shift_right_arithmetic %37, %38 : tensor<i32>
        %40 = stablehlo.constant dense<2147483647> : tensor<i32>
        %41 = stablehlo.and %39, %40 : tensor<i32>
        %42 = stablehlo.xor %37, %41 : tensor<i32>
        %43 = stablehlo.bitcast_convert %42 : (tensor<i32>) -> tensor<f32>
        stablehlo.return %43 : tensor<f32>
      }
    %44 = hloreduce.reduction sizes = [1, 3], dimensions = [] {base_dilations = array<i64: 1, 1>, extents = array<i64: 1, 40>, padding_low = array<i64: 0, 10>, window_dilations = array<i64: 1, 1>, window_dimensions = array<i64: 1, 20>, window_strides = array<i64: 1, 10>} -> (tensor<1x3xi32>)
      stage order = fold, identity = [dense<0xFF800000> : tensor<f32>, dense<-1> : tensor<i32>]
      map() {
        %45 = hloreduce.load %arg0, offset = 0, strides = [0, 1] : tensor<3x40xf32>
        %46 = hloreduce.index offset = 0, strides = [40, 1] : tensor<i32>
        stablehlo.return %45, %46 : tensor<f32>, tensor<i32>
      } combine(%arg11: tensor<f32>, %arg12: tensor<i32>, %arg13: tensor<f32>, %arg14: tensor<i32>) {
        %47 = stablehlo.compare GE, %arg11, %arg13, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %48 = stablehlo.select %47, %arg11, %arg13 : tensor<i1>, tensor<f32>
        %49 = stablehlo.select %47, %arg12, %arg14 : tensor<i1>, tensor<i32>
        stablehlo.return %48, %49 : tensor<f32>, tensor<i32>
      } finish(%arg15: tensor<f32>, %arg16: tensor<i32>) {
        stablehlo.return %arg16 : tensor<i32>
      }
    %50 = stablehlo.slice %20 [0:40:8] : (tensor<40xi32>) -> tensor<5xi32>
    %51 = stablehlo.slice %25 [0:3, 0:40:13] : (tensor<3x40xf32>) -> tensor<3x4xf32>
    %52 = "stablehlo.pad"(%1, %0) {edge_padding_high = array<i64: 0, -1>, edge_padding_low = array<i64: 0, 1>, interior_padding = array<i64: 0, 0>} : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
    %53 = hloreduce.reduction sizes = [1, 1, 1, 2, 10, 1], dimensions = [] -> (tensor<1x20xf32>)
      emit() {
        %54 = hloreduce.load %44, offset = 0, strides = [0, 0, 0, 1, 0, 0] : tensor<1x3xi32>
        %55 = hloreduce.index offset = 0, strides = [0, 0, 0, 10, 1, 0] : tensor<i32>
        %56 = stablehlo.compare EQ, %54, %55 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %57 = hloreduce.load %52, offset = 0, strides = [0, 0, 0, 1, 0, 0] : tensor<1x3xf32>
        %58 = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
        %59 = stablehlo.select %56, %57, %58 : tensor<i1>, tensor<f32>
        %60 = hloreduce.load %44, offset = 1, strides = [0, 0, 0, 1, 0, 0] : tensor<1x3xi32>
        %61 = stablehlo.compare EQ, %60, %55 : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %62 = hloreduce.load %52, offset = 1, strides = [0, 0, 0, 1, 0, 0] : tensor<1x3xf32>
        %63 = stablehlo.select %61, %62, %58 : tensor<i1>, tensor<f32>
        %64 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %65 = stablehlo.add %64, %59 : tensor<f32>
        %66 = stablehlo.add %65, %63 : tensor<f32>
        stablehlo.return %66 : tensor<f32>
      }
    return %50, %51, %1, %53 : tensor<5xi32>, tensor<3x4xf32>, tensor<1x3xf32>, tensor<1x20xf32>
  }
}
