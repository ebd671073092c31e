module @jit_keyed attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<5xbf16> {jax.result_info = "result[0]"}, tensor<3x2xf32> {jax.result_info = "result[1]"}, tensor<3x2xi32> {jax.result_info = "result[2]"}, tensor<3xui8> {jax.result_info = "result[3]"}) {
    %0 = "stablehlo.constant"() {value = dense<0.000000e+00> : tensor<bf16>} : () -> tensor<bf16>
    %1 = "stablehlo.broadcast_in_dim"(%0) {broadcast_dimensions = array<i64>} : (tensor<bf16>) -> tensor<5xbf16>
    %2 = "hloreduce.segments"(%1) ({
      %3 = "hloreduce.load"(%arg1) {offset = 0 : i64, strides = array<i64: 0, 1, 0>} : (tensor<3x40xui8>) -> tensor<ui8>
      %4 = "stablehlo.constant"() {value = dense<7> : tensor<ui8>} : () -> tensor<ui8>
      %5 = "stablehlo.and"(%3, %4) : (tensor<ui8>, tensor<ui8>) -> tensor<ui8>
      %6 = "stablehlo.convert"(%5) : (tensor<ui8>) -> tensor<i32>
      stablehlo.return %6 : tensor<i32>
    }, {
      %7 = "hloreduce.load"(%arg0) {offset = 0 : i64, strides = array<i64: 0, 1, 0>} : (tensor<3x40xf32>) -> tensor<f32>
      %8 = "stablehlo.convert"(%7) : (tensor<f32>) -> tensor<bf16>
      %9 = "stablehlo.convert"(%8) : (tensor<bf16>) -> tensor<f64>
      stablehlo.return %9 : tensor<f64>
    }, {
    ^bb0(%arg2: tensor<f64>, %arg3: tensor<f64>):
      %10 = "stablehlo.add"(%arg2, %arg3) : (tensor<f64>, tensor<f64>) -> tensor<f64>
      stablehlo.return %10 : tensor<f64>
    }, {
    ^bb0(%arg4: tensor<f64>, %arg5: tensor<bf16>):
      %11 = "stablehlo.convert"(%arg5) : (tensor<bf16>) -> tensor<f64>
      %12 = "stablehlo.add"(%11, %arg4) : (tensor<f64>, tensor<f64>) -> tensor<f64>
      %13 = "stablehlo.convert"(%12) : (tensor<f64>) -> tensor<bf16>
      stablehlo.return %13 : tensor<bf16>
    }) {dimensions = array<i64: 1>, identity = [dense<-0.000000e+00> : tensor<f64>], sizes = array<i64: 1, 120, 1>} : (tensor<5xbf16>) -> tensor<5xbf16>
    %14 = "stablehlo.reshape"(%arg0) : (tensor<3x40xf32>) -> tensor<1x3x1x40xf32>
    %15 = "stablehlo.broadcast_in_dim"(%14) {broadcast_dimensions = array<i64: 0, 1, 2, 3>} : (tensor<1x3x1x40xf32>) -> tensor<1x3x128x40xf32>
    %16:2 = "hloreduce.selection"() ({
      %17 = "hloreduce.load"(%15) {offset = 0 : i64, strides = array<i64: 5120, 1>} : (tensor<1x3x128x40xf32>) -> tensor<f32>
      %18 = "stablehlo.bitcast_convert"(%17) : (tensor<f32>) -> tensor<i32>
      %19 = "stablehlo.constant"() {value = dense<31> : tensor<i32>} : () -> tensor<i32>
      %20 = "stablehlo.shift_right_arithmetic"(%18, %19) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %21 = "stablehlo.constant"() {value = dense<2147483647> : tensor<i32>} : () -> tensor<i32>
      %22 = "stablehlo.and"(%20, %21) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %23 = "stablehlo.xor"(%18, %22) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %24 = "stablehlo.not"(%23) : (tensor<i32>) -> tensor<i32>
      %25 = "hloreduce.index"() {offset = 0 : i64, strides = array<i64: 0, 1>} : () -> tensor<i32>
      stablehlo.return %24, %17, %25 : tensor<i32>, tensor<f32>, tensor<i32>
    }) {reverse = false, sizes = array<i64: 3, 5120>} : () -> (tensor<3x2xf32>, tensor<3x2xi32>)
    %26 = "stablehlo.reshape"(%arg1) : (tensor<3x40xui8>) -> tensor<1x3x1x40xui8>
    %27 = "stablehlo.broadcast_in_dim"(%26) {broadcast_dimensions = array<i64: 0, 1, 2, 3>} : (tensor<1x3x1x40xui8>) -> tensor<1x3x128x40xui8>
    %28 = "stablehlo.iota"() {iota_dimension = 1 : i64} : () -> tensor<3x1xi32>
    %29 = "stablehlo.constant"() {value = dense<1> : tensor<3x1xi32>} : () -> tensor<3x1xi32>
    %30 = "stablehlo.multiply"(%28, %29) : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi32>
    %31 = "stablehlo.constant"() {value = dense<2000> : tensor<3x1xi32>} : () -> tensor<3x1xi32>
    %32 = "stablehlo.add"(%30, %31) : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi32>
    %33 = "stablehlo.reshape"(%32) : (tensor<3x1xi32>) -> tensor<3x1x1xi32>
    %34 = "stablehlo.reshape"(%33) : (tensor<3x1x1xi32>) -> tensor<3x1xi32>
    %35 = "hloreduce.selection"(%34) ({
      %36 = "hloreduce.load"(%27) {offset = 0 : i64, strides = array<i64: 5120, 1>} : (tensor<1x3x128x40xui8>) -> tensor<ui8>
      %37 = "stablehlo.bitcast_convert"(%36) : (tensor<ui8>) -> tensor<i8>
      %38 = "stablehlo.constant"() {value = dense<-128> : tensor<i8>} : () -> tensor<i8>
      %39 = "stablehlo.xor"(%37, %38) : (tensor<i8>, tensor<i8>) -> tensor<i8>
      stablehlo.return %39, %36 : tensor<i8>, tensor<ui8>
    }) {reverse = false, sizes = array<i64: 3, 5120>} : (tensor<3x1xi32>) -> tensor<3x1xui8>
    %40 = "stablehlo.reshape"(%35) : (tensor<3x1xui8>) -> tensor<3xui8>
    return %2, %16#0, %16#1, %40 : tensor<5xbf16>, tensor<3x2xf32>, tensor<3x2xi32>, tensor<3xui8>
  }
}
