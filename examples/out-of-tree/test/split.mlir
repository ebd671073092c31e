// RUN: %opt %s --split=tile=128 | FileCheck %s
// RUN: %run %s --pass-pipeline='split{tile=128}' --against=%s --backend=reference | FileCheck %s --check-prefix=SAME
// SAME-COUNT-2: [SUCCESS]

// CHECK-LABEL: @long_sum
// CHECK: %[[TEN:.*]] = stablehlo.constant dense<1.000000e+01>
// CHECK: %[[TILES:.*]] = stablehlo.reshape %arg0 : (tensor<4x512xf32>) -> tensor<4x4x128xf32>
// CHECK: %[[TOTALS:.*]] = stablehlo.reduce(%[[TILES]] init: {{.*}} across dimensions = [2]
// CHECK: stablehlo.reduce(%[[TOTALS]] init: %[[TEN]]) {{.*}} across dimensions = [1]
func.func @long_sum(%x: tensor<4x512xf32>) -> tensor<4xf32> {
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %ten) applies stablehlo.add across dimensions = [1]
    : (tensor<4x512xf32>, tensor<f32>) -> tensor<4xf32>
  return %sum : tensor<4xf32>
}

// CHECK-LABEL: @negative_maximum
// CHECK-NOT: stablehlo.reshape
func.func @negative_maximum(%x: tensor<4x512xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %top = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [1]
    : (tensor<4x512xf32>, tensor<f32>) -> tensor<4xf32>
  return %top : tensor<4xf32>
}
