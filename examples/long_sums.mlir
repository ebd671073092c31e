// Two sums that go wrong when they are accumulated one by one in the element type: the first would stop at 2048, and
// the second at 16777216. The checks make `hloreduce-run` exit with status 1 if that happens.
//
// RUN: hloreduce-run %s | filecheck --match-full-lines %s
// CHECK:      EXEC @long_sums
// CHECK-NEXT: f16=6000
// CHECK-NEXT: f32=2E+07

func.func @long_sums() -> (tensor<f16>, tensor<f32>) {
  %halves = util.unfoldable_constant dense<1.0> : tensor<6000xf16>
  %half_zero = stablehlo.constant dense<0.0> : tensor<f16>
  %short = stablehlo.reduce(%halves init: %half_zero) applies stablehlo.add across dimensions = [0]
      : (tensor<6000xf16>, tensor<f16>) -> tensor<f16>
  check.expect_eq_const %short, dense<6000.0> : tensor<f16>

  %singles = util.unfoldable_constant dense<1.0> : tensor<20000000xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %long = stablehlo.reduce(%singles init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<20000000xf32>, tensor<f32>) -> tensor<f32>
  check.expect_eq_const %long, dense<2.0e7> : tensor<f32>
  return %short, %long : tensor<f16>, tensor<f32>
}
