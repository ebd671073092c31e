// RUN: hloreduce-opt %s --leave-plain | FileCheck %s

// CHECK-LABEL: @narrow_sum_from_zero
// CHECK:         %[[WIDE:.*]] = stablehlo.convert %arg0 : (tensor<64xf16>) -> tensor<64xf32>
// CHECK:         %[[SUM:.*]] = stablehlo.reduce(%[[WIDE]] {{.*}}hloreduce.xla = "on a GPU it keeps the promises
// CHECK:         stablehlo.convert %[[SUM]] : (tensor<f32>) -> tensor<f16>
func.func @narrow_sum_from_zero(%x: tensor<64xf16>) -> tensor<f16> {
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64xf16>, tensor<f16>) -> tensor<f16>
  return %r : tensor<f16>
}

// XLA may apply an init many times.
// CHECK-LABEL: @negative_an_init_that_counts
// CHECK-NOT:     hloreduce.xla
func.func @negative_an_init_that_counts(%x: tensor<64xf32>) -> tensor<f32> {
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  %r = stablehlo.reduce(%x init: %ten) applies stablehlo.add across dimensions = [0] : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
