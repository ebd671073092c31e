// Printed by release 1: hloreduce-opt --pass-pipeline=upgrade --mlir-print-debuginfo
module {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3x1xf32>, tensor<3xf64>, tensor<3xf32>, tensor<3xi32>, tensor<3xf32>) {
    %0 = "hloreduce.reduce"(%arg0) {dimensions = array<i64: 1>, kind = "norm2"} : (tensor<3x40xf32>) -> tensor<3x1xf32> loc("named.mlir":2:11)
    %1 = "hloreduce.reduce"(%arg0) {compute_type = "f64", ddof = 1 : i64, dimensions = array<i64: 1>, kind = "var"} : (tensor<3x40xf32>) -> tensor<3xf64> loc("named.mlir":3:10)
    %2:2 = "hloreduce.reduce"(%arg0) {dimensions = array<i64: 1>, kind = "absmax", nan = "omit"} : (tensor<3x40xf32>) -> (tensor<3xf32>, tensor<3xi32>) loc("named.mlir":4:10)
    %3 = stablehlo.convert %arg1 : (tensor<3x40xui8>) -> tensor<3x40xi1> loc("named.mlir":5:11)
    %4 = stablehlo.constant dense<2.000000e+00> : tensor<f32> loc("named.mlir":6:12)
    %5 = "hloreduce.reduce"(%arg0, %3, %4, %4, %2#0) {dimensions = array<i64: 1>, kind = "sum", operands = ["where", "alpha", "beta", "prior"]} : (tensor<3x40xf32>, tensor<3x40xi1>, tensor<f32>, tensor<f32>, tensor<3xf32>) -> tensor<3xf32> loc("named.mlir":7:8)
    return %0, %1, %2#0, %2#1, %5 : tensor<3x1xf32>, tensor<3xf64>, tensor<3xf32>, tensor<3xi32>, tensor<3xf32> loc("named.mlir":8:3)
  } loc("named.mlir":1:1)
}
