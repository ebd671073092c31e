// The `hloreduce.reduce` op on every back end, and again after it has been expanded and printed.
//
// RUN: hloreduce-run %s | filecheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=xla | filecheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | filecheck --match-full-lines %s
// RUN: hloreduce-opt %s --pass-pipeline=tuned | hloreduce-run - --backend=reference | filecheck --match-full-lines %s

// CHECK-LABEL: EXEC @kinds
// CHECK-NEXT:  2xf32=2 4
// CHECK-NEXT:  2x1xf32=[3.74166][10.198]
// CHECK-NEXT:  2xf64=1 28
// CHECK-NEXT:  i64=5
func.func @kinds() -> (tensor<2xf32>, tensor<2x1xf32>, tensor<2xf64>, tensor<i64>) {
  %x = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [0.0, 2.0, 10.0]]> : tensor<2x3xf16>
  %mean = "hloreduce.reduce"(%x) {kind = "mean", dimensions = array<i64: 1>} : (tensor<2x3xf16>) -> tensor<2xf32>
  %norm = "hloreduce.reduce"(%x) {kind = "norm2", dimensions = array<i64: 1>} : (tensor<2x3xf16>) -> tensor<2x1xf32>
  %var = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 1>, ddof = 1, compute_type = "f64"}
      : (tensor<2x3xf16>) -> tensor<2xf64>
  %at = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 1, 0>} : (tensor<2x3xf16>) -> tensor<i64>
  return %mean, %norm, %var, %at : tensor<2xf32>, tensor<2x1xf32>, tensor<2xf64>, tensor<i64>
}

// CHECK-LABEL: EXEC @indices_without_nan
// CHECK-NEXT:  2xf32=7 NAN
// CHECK-NEXT:  2xi32=1 -1
func.func @indices_without_nan() -> (tensor<2xf32>, tensor<2xi32>) {
  %x = util.unfoldable_constant dense<[[0x7FC00000, -7.0, 7.0], [0x7FC00000, 0x7FC00000, 0x7FC00000]]> : tensor<2x3xf32>
  %r:2 = "hloreduce.reduce"(%x) {kind = "absmax", dimensions = array<i64: 1>, nan = "omit"}
      : (tensor<2x3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %r#0, %r#1 : tensor<2xf32>, tensor<2xi32>
}

// 2 * (1 + 3) + 0.5 * 10, and 2 * (4 + 6) + 0.5 * 20.
// CHECK-LABEL: EXEC @operands
// CHECK-NEXT:  2xf32=13 30
func.func @operands() -> tensor<2xf32> {
  %x = util.unfoldable_constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %mask = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
  %alpha = stablehlo.constant dense<2.0> : tensor<f32>
  %beta = stablehlo.constant dense<0.5> : tensor<f32>
  %prior = stablehlo.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %r = "hloreduce.reduce"(%x, %mask, %alpha, %beta, %prior)
      {kind = "sum", dimensions = array<i64: 1>, operands = ["where", "alpha", "beta", "prior"]}
      : (tensor<2x3xf32>, tensor<3xi1>, tensor<f32>, tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

!in = !quant.uniform<u8:f32, 0.5:10>
!out = !quant.uniform<i8<-100:100>:f32, 1.0:5>

// The means are 0.5, 1.5 and 122.5, which are the codes 5.5, 6.5 and 127.5.
// CHECK-LABEL: EXEC @quantized_types
// CHECK-NEXT:  3xi8=6 6 100
func.func @quantized_types() -> tensor<3xi8> {
  %codes = util.unfoldable_constant dense<[[10, 12], [12, 14], [255, 255]]> : tensor<3x2xui8>
  %x = stablehlo.bitcast_convert %codes : (tensor<3x2xui8>) -> tensor<3x2x!in>
  %mean = "hloreduce.reduce"(%x) {kind = "mean", dimensions = array<i64: 1>} : (tensor<3x2x!in>) -> tensor<3x!out>
  %r = stablehlo.bitcast_convert %mean : (tensor<3x!out>) -> tensor<3xi8>
  return %r : tensor<3xi8>
}

// The first two elements alone would saturate. Only the total, 120 + 120 - 5 * 30 + 1, is quantized.
// CHECK-LABEL: EXEC @reduce_on_quantized_types
// CHECK-NEXT:  f32=91
func.func @reduce_on_quantized_types() -> tensor<f32> {
  %reals = util.unfoldable_constant dense<[120.0, 120.0, -30.0, -30.0, -30.0, -30.0, -30.0]> : tensor<7xf32>
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %x = stablehlo.uniform_quantize %reals : (tensor<7xf32>) -> tensor<7x!quant.uniform<i8:f32, 1.0:3>>
  %init = stablehlo.uniform_quantize %one : (tensor<f32>) -> tensor<!quant.uniform<i8:f32, 1.0:3>>
  %sum = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<7x!quant.uniform<i8:f32, 1.0:3>>, tensor<!quant.uniform<i8:f32, 1.0:3>>)
      -> tensor<!quant.uniform<i8:f32, 1.0:3>>
  %r = stablehlo.uniform_dequantize %sum : (tensor<!quant.uniform<i8:f32, 1.0:3>>) -> tensor<f32>
  return %r : tensor<f32>
}
