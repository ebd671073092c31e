// Printed by release 1: hloreduce-opt --pass-pipeline=tuned --mlir-print-op-generic --mlir-print-debuginfo
module {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32>, tensor<3xui8>, tensor<3xui8>) {
    %0 = "hloreduce.reduction"() ({
      %1 = "hloreduce.load"(%arg0) {offset = 0 : i64, strides = array<i64: 40, 1>} : (tensor<3x40xf32>) -> tensor<f32> loc("orders.mlir":4:11)
      %2 = "hloreduce.index"() {offset = 0 : i64, strides = array<i64: 0, 1>} : () -> tensor<i32> loc("orders.mlir":4:11)
      %3 = "stablehlo.constant"() {value = dense<0> : tensor<i32>} : () -> tensor<i32> loc("orders.mlir":4:11)
      %4 = "stablehlo.compare"(%2, %3) {comparison_direction = #stablehlo<comparison_direction EQ>} : (tensor<i32>, tensor<i32>) -> tensor<i1> loc("orders.mlir":4:11)
      %5 = "stablehlo.constant"() {value = dense<1.000000e+00> : tensor<f32>} : () -> tensor<f32> loc("orders.mlir":4:11)
      %6 = "stablehlo.subtract"(%5, %1) : (tensor<f32>, tensor<f32>) -> tensor<f32> loc("orders.mlir":5:51)
      %7 = "stablehlo.select"(%4, %6, %1) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32> loc("orders.mlir":4:11)
      %8 = "stablehlo.constant"() {value = dense<true> : tensor<i1>} : () -> tensor<i1> loc("orders.mlir":4:11)
      stablehlo.return %7, %8 : tensor<f32>, tensor<i1> loc(unknown)
    }, {
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<i1>, %arg4: tensor<f32>, %arg5: tensor<i1>):
      %9 = "stablehlo.subtract"(%arg2, %arg4) : (tensor<f32>, tensor<f32>) -> tensor<f32> loc("orders.mlir":5:51)
      %10 = "stablehlo.select"(%arg5, %9, %arg2) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32> loc(unknown)
      %11 = "stablehlo.select"(%arg3, %10, %arg4) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32> loc(unknown)
      %12 = "stablehlo.or"(%arg3, %arg5) : (tensor<i1>, tensor<i1>) -> tensor<i1> loc(unknown)
      stablehlo.return %11, %12 : tensor<f32>, tensor<i1> loc(unknown)
    }, {
    ^bb0(%arg6: tensor<f32>, %arg7: tensor<i1>):
      stablehlo.return %arg6 : tensor<f32> loc(unknown)
    }) {dimensions = array<i64: 1>, identities = [[dense<0.000000e+00> : tensor<f32>, dense<false> : tensor<i1>]], orders = ["fold"], sizes = array<i64: 3, 40>} : () -> tensor<3xf32> loc("orders.mlir":4:11)
    %13:2 = "hloreduce.reduction"() ({
      %14 = "hloreduce.load"(%arg1) {offset = 0 : i64, strides = array<i64: 40, 1>} : (tensor<3x40xui8>) -> tensor<ui8> loc("orders.mlir":7:11)
      %15 = "stablehlo.constant"() {value = dense<true> : tensor<i1>} : () -> tensor<i1> loc("orders.mlir":7:11)
      stablehlo.return %14, %15 : tensor<ui8>, tensor<i1> loc(unknown)
    }, {
    ^bb0(%arg8: tensor<ui8>, %arg9: tensor<i1>, %arg10: tensor<ui8>, %arg11: tensor<i1>):
      %16 = "stablehlo.select"(%arg11, %arg10, %arg8) : (tensor<i1>, tensor<ui8>, tensor<ui8>) -> tensor<ui8> loc(unknown)
      %17 = "stablehlo.select"(%arg9, %16, %arg10) : (tensor<i1>, tensor<ui8>, tensor<ui8>) -> tensor<ui8> loc(unknown)
      %18 = "stablehlo.or"(%arg9, %arg11) : (tensor<i1>, tensor<i1>) -> tensor<i1> loc(unknown)
      stablehlo.return %17, %18 : tensor<ui8>, tensor<i1> loc(unknown)
    }, {
    ^bb0(%arg12: tensor<ui8>, %arg13: tensor<i1>):
      stablehlo.return %arg12 : tensor<ui8> loc(unknown)
    }, {
    ^bb0(%arg14: tensor<ui8>):
      %19 = "hloreduce.load"(%arg1) {offset = 0 : i64, strides = array<i64: 40, 1>} : (tensor<3x40xui8>) -> tensor<ui8> loc("orders.mlir":7:11)
      stablehlo.return %19 : tensor<ui8> loc(unknown)
    }, {
    ^bb0(%arg15: tensor<ui8>, %arg16: tensor<ui8>):
      %20 = "stablehlo.add"(%arg15, %arg16) : (tensor<ui8>, tensor<ui8>) -> tensor<ui8> loc("orders.mlir":10:10)
      stablehlo.return %20 : tensor<ui8> loc(unknown)
    }, {
    ^bb0(%arg17: tensor<ui8>, %arg18: tensor<ui8>):
      stablehlo.return %arg18, %arg17 : tensor<ui8>, tensor<ui8> loc(unknown)
    }) {dimensions = array<i64: 1>, identities = [[dense<0> : tensor<ui8>, dense<false> : tensor<i1>], [dense<0> : tensor<ui8>]], orders = ["kept", "any"], sizes = array<i64: 3, 40>} : () -> (tensor<3xui8>, tensor<3xui8>) loc("orders.mlir":7:11)
    %21 = "hloreduce.reduction"() ({
      %22 = "hloreduce.load"(%13#1) {offset = 0 : i64, strides = array<i64: 1, 0>} : (tensor<3xui8>) -> tensor<ui8> loc("orders.mlir":10:10)
      %23 = "stablehlo.add"(%22, %22) : (tensor<ui8>, tensor<ui8>) -> tensor<ui8> loc("orders.mlir":10:10)
      stablehlo.return %23 : tensor<ui8> loc(unknown)
    }, {
    ^bb0(%arg19: tensor<ui8>, %arg20: tensor<ui8>):
      %24 = "stablehlo.add"(%arg19, %arg20) : (tensor<ui8>, tensor<ui8>) -> tensor<ui8> loc("orders.mlir":10:10)
      stablehlo.return %24 : tensor<ui8> loc(unknown)
    }, {
    ^bb0(%arg21: tensor<ui8>):
      stablehlo.return %arg21 : tensor<ui8> loc(unknown)
    }) {dimensions = array<i64: 1>, identities = [[dense<0> : tensor<ui8>]], orders = ["any"], sizes = array<i64: 3, 1>} : () -> tensor<3xui8> loc("orders.mlir":10:10)
    return %0, %13#0, %21 : tensor<3xf32>, tensor<3xui8>, tensor<3xui8> loc("orders.mlir":11:3)
  } loc("orders.mlir":1:1)
}
