// RUN: hloreduce-opt %s --pass-pipeline=upgrade | FileCheck %s
// RUN: hloreduce-opt %s | hloreduce-opt | FileCheck %s

// CHECK-LABEL: @stablehlo_checks
func.func @stablehlo_checks(%x: tensor<2xf32>, %y: tensor<2xf32>) {
  // CHECK-NEXT: @check.expect_eq(%arg0, %arg1) {has_side_effect = true}
  check.expect_eq %x, %y : tensor<2xf32>
  // CHECK-NEXT: %[[ONES:.*]] = stablehlo.constant dense<1.000000e+00>
  // CHECK-NEXT: @check.expect_eq(%arg0, %[[ONES]]) {has_side_effect = true}
  check.expect_eq_const %x, dense<1.0> : tensor<2xf32>
  // CHECK-NEXT: @check.expect_almost_eq(%arg0, %arg1) {has_side_effect = true, hloreduce.atol = 1.000000e-04 : f64}
  check.expect_almost_eq %x, %y : tensor<2xf32>
  // CHECK-NEXT: hloreduce.atol = 5.000000e-01 : f64}
  check.expect_almost_eq %x, %y, tolerance = 0.5 : tensor<2xf32>
  // CHECK: hloreduce.atol = 2.500000e-01 : f64}
  check.expect_almost_eq_const %x, dense<1.0> : tensor<2xf32> {tolerance = 0.25 : f64}
  // CHECK-NEXT: @check.expect_close(%arg0, %arg1) {has_side_effect = true, hloreduce.max_ulp = 5 : i64, hloreduce.min_ulp = 2 : i64}
  check.expect_close %x, %y, max_ulp_difference = 5, min_ulp_difference = 2 : tensor<2xf32>, tensor<2xf32>
  // CHECK-NEXT: hloreduce.max_ulp = 1 : i64}
  "check.expect_close"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> ()
  // CHECK: @check.expect_almost_eq
  check.almost_eq %x, dense<1.0> : tensor<2xf32>
  func.return
}

// IREE takes no custom call, so its checks stay its own ops.
// CHECK-LABEL: @iree_checks
func.func @iree_checks(%x: tensor<2xf32>, %y: tensor<2xf32>, %n: i32) {
  // CHECK-NEXT: "check.expect_eq"(%arg0, %arg1) {hloreduce.iree = true}
  check.expect_eq(%x, %y) : tensor<2xf32>
  // CHECK: "check.expect_eq"(%arg0, %0)
  check.expect_eq_const(%x, dense<1.0> : tensor<2xf32>) : tensor<2xf32>
  // CHECK-NEXT: "check.expect_almost_eq"(%arg0, %arg1) {atol = 5.000000e-01 : f32, rtol = 1.250000e-01 : f32}
  check.expect_almost_eq(%x, %y, atol 0.5, rtol 0.125) : tensor<2xf32>
  // CHECK: {atol = 2.000000e+00 : f32, rtol = 0.000000e+00 : f32}
  check.expect_almost_eq_const(%x, dense<1.0> : tensor<2xf32>, 2.0) : tensor<2xf32>
  // CHECK-NEXT: %[[TRUTH:.*]] = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<i1>
  // CHECK-NEXT: %[[FALSE:.*]] = stablehlo.constant dense<false>
  // CHECK-NEXT: "check.expect_eq"(%[[TRUTH]], %[[FALSE]])
  check.expect_false(%n) : i32
  return
}
