// HIP's half2 comparisons: `a + 1` against a limit for each `a` of HIP's test, and then 0 / 0 against 0.
//
// RUN: hloreduce-run %s | filecheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=xla | filecheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | filecheck --match-full-lines %s

// CHECK-LABEL: EXEC @heq2
// CHECK-NEXT:  2x2xf16=[1 1][0 0]
// CHECK-NEXT:  2xf16=0 0
func.func @heq2() -> (tensor<2x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[1.0, 1.0], [2.0, 2.0]]> : tensor<2x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<2x2xf16>
  %limit = stablehlo.constant dense<2.0> : tensor<2x2xf16>
  %sum = stablehlo.add %a, %one : tensor<2x2xf16>
  %holds = stablehlo.compare EQ, %sum, %limit : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<2x2xi1>) -> tensor<2x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare EQ, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<2x2xf16>, tensor<2xf16>
}

// CHECK-LABEL: EXEC @hne2
// CHECK-NEXT:  2x2xf16=[1 1][0 0]
// CHECK-NEXT:  2xf16=1 1
func.func @hne2() -> (tensor<2x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[2.0, 2.0], [1.0, 1.0]]> : tensor<2x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<2x2xf16>
  %limit = stablehlo.constant dense<2.0> : tensor<2x2xf16>
  %sum = stablehlo.add %a, %one : tensor<2x2xf16>
  %holds = stablehlo.compare NE, %sum, %limit : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<2x2xi1>) -> tensor<2x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare NE, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<2x2xf16>, tensor<2xf16>
}

// CHECK-LABEL: EXEC @hle2
// CHECK-NEXT:  3x2xf16=[1 1][1 1][0 0]
// CHECK-NEXT:  2xf16=0 0
func.func @hle2() -> (tensor<3x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]]> : tensor<3x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<3x2xf16>
  %limit = stablehlo.constant dense<3.0> : tensor<3x2xf16>
  %sum = stablehlo.add %a, %one : tensor<3x2xf16>
  %holds = stablehlo.compare LE, %sum, %limit : (tensor<3x2xf16>, tensor<3x2xf16>) -> tensor<3x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<3x2xi1>) -> tensor<3x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare LE, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<3x2xf16>, tensor<2xf16>
}

// CHECK-LABEL: EXEC @hge2
// CHECK-NEXT:  3x2xf16=[1 1][1 1][0 0]
// CHECK-NEXT:  2xf16=0 0
func.func @hge2() -> (tensor<3x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[2.0, 2.0], [1.0, 1.0], [0.0, 0.0]]> : tensor<3x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<3x2xf16>
  %limit = stablehlo.constant dense<2.0> : tensor<3x2xf16>
  %sum = stablehlo.add %a, %one : tensor<3x2xf16>
  %holds = stablehlo.compare GE, %sum, %limit : (tensor<3x2xf16>, tensor<3x2xf16>) -> tensor<3x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<3x2xi1>) -> tensor<3x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare GE, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<3x2xf16>, tensor<2xf16>
}

// CHECK-LABEL: EXEC @hlt2
// CHECK-NEXT:  3x2xf16=[1 1][0 0][0 0]
// CHECK-NEXT:  2xf16=0 0
func.func @hlt2() -> (tensor<3x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]]> : tensor<3x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<3x2xf16>
  %limit = stablehlo.constant dense<3.0> : tensor<3x2xf16>
  %sum = stablehlo.add %a, %one : tensor<3x2xf16>
  %holds = stablehlo.compare LT, %sum, %limit : (tensor<3x2xf16>, tensor<3x2xf16>) -> tensor<3x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<3x2xi1>) -> tensor<3x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare LT, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<3x2xf16>, tensor<2xf16>
}

// CHECK-LABEL: EXEC @hgt2
// CHECK-NEXT:  3x2xf16=[1 1][0 0][0 0]
// CHECK-NEXT:  2xf16=0 0
func.func @hgt2() -> (tensor<3x2xf16>, tensor<2xf16>) {
  %a = util.unfoldable_constant dense<[[3.0, 3.0], [2.0, 2.0], [1.0, 1.0]]> : tensor<3x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<3x2xf16>
  %limit = stablehlo.constant dense<3.0> : tensor<3x2xf16>
  %sum = stablehlo.add %a, %one : tensor<3x2xf16>
  %holds = stablehlo.compare GT, %sum, %limit : (tensor<3x2xf16>, tensor<3x2xf16>) -> tensor<3x2xi1>
  %ordinary = stablehlo.convert %holds : (tensor<3x2xi1>) -> tensor<3x2xf16>
  %zero = util.unfoldable_constant dense<0.0> : tensor<2xf16>
  %nan = stablehlo.divide %zero, %zero : tensor<2xf16>
  %nan_holds = stablehlo.compare GT, %nan, %zero : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
  %with_nan = stablehlo.convert %nan_holds : (tensor<2xi1>) -> tensor<2xf16>
  return %ordinary, %with_nan : tensor<3x2xf16>, tensor<2xf16>
}

// In f16, 2048 + 1 is 2048: the add in the map must round before the comparison.
// CHECK-LABEL: EXEC @in_a_map
// CHECK-NEXT:  2xf16=2 1
func.func @in_a_map() -> tensor<2xf16> {
  %a = util.unfoldable_constant dense<[[2047.0, 0x7E00], [2048.0, 1.0], [2050.0, 2048.0]]> : tensor<3x2xf16>
  %one = stablehlo.constant dense<1.0> : tensor<3x2xf16>
  %limit = stablehlo.constant dense<2048.0> : tensor<3x2xf16>
  %sum = stablehlo.add %a, %one : tensor<3x2xf16>
  %holds = stablehlo.compare EQ, %sum, %limit : (tensor<3x2xf16>, tensor<3x2xf16>) -> tensor<3x2xi1>
  %heq2 = stablehlo.convert %holds : (tensor<3x2xi1>) -> tensor<3x2xf16>
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %count = stablehlo.reduce(%heq2 init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<3x2xf16>, tensor<f16>) -> tensor<2xf16>
  return %count : tensor<2xf16>
}

// Whether a lane holds anything but zeros. NaN is not equal to zero.
// CHECK-LABEL: EXEC @in_a_body
// CHECK-NEXT:  2xf16=0 1
func.func @in_a_body() -> tensor<2xf16> {
  %a = util.unfoldable_constant dense<[[0.0, 0.0], [-0.0, 0x7E00], [0.0, 0.0]]> : tensor<3x2xf16>
  %init = stablehlo.constant dense<0.0> : tensor<f16>
  %any = stablehlo.reduce(%a init: %init) across dimensions = [0] : (tensor<3x2xf16>, tensor<f16>) -> tensor<2xf16>
    reducer(%left: tensor<f16>, %right: tensor<f16>) {
      %zero = stablehlo.constant dense<0.0> : tensor<f16>
      %l = stablehlo.compare NE, %left, %zero : (tensor<f16>, tensor<f16>) -> tensor<i1>
      %r = stablehlo.compare NE, %right, %zero : (tensor<f16>, tensor<f16>) -> tensor<i1>
      %hne_left = stablehlo.convert %l : (tensor<i1>) -> tensor<f16>
      %hne_right = stablehlo.convert %r : (tensor<i1>) -> tensor<f16>
      %either = stablehlo.maximum %hne_left, %hne_right : tensor<f16>
      stablehlo.return %either : tensor<f16>
    }
  return %any : tensor<2xf16>
}
