// RUN: hloreduce-opt %s --lower-quantized > %t
// RUN: filecheck %s < %t
// RUN: not grep quant.uniform %t
// RUN: hloreduce-run %s --function=per_axis --input="2x2xi8=1 2 3 4" | filecheck %s --check-prefix=RESULT --match-full-lines

!rows = !quant.uniform<i8:f32:0, {0.5:1, 2.0:-1}>
!whole = !quant.uniform<u8:f32, 0.25:10>

// CHECK-LABEL: @per_axis
// CHECK-SAME:    tensor<2x2xi8>) -> tensor<2x2xui8>
// CHECK:         stablehlo.constant dense<[5.000000e-01, 2.000000e+00]>
// CHECK:         stablehlo.round_nearest_even
// The codes stand for 0, 0.5, 8 and 10.
// RESULT: 2x2xui8=[10 12][42 50]
func.func @per_axis(%x: tensor<2x2x!rows>) -> tensor<2x2x!whole> {
  %r = stablehlo.uniform_quantize %x : (tensor<2x2x!rows>) -> tensor<2x2x!whole>
  return %r : tensor<2x2x!whole>
}

// CHECK-LABEL: @reduce
// CHECK:         applies stablehlo.add across dimensions = [0] : (tensor<8xf64>, tensor<f64>) -> tensor<f64>
func.func @reduce(%x: tensor<8x!whole>, %init: tensor<!whole>) -> tensor<!whole> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<8x!whole>, tensor<!whole>) -> tensor<!whole>
  return %r : tensor<!whole>
}

// CHECK-LABEL: @negative_only_moves_codes
// CHECK-NEXT:    stablehlo.reshape %{{.*}} : (tensor<4xui8>) -> tensor<2x2xui8>
// CHECK-NEXT:    return
func.func @negative_only_moves_codes(%x: tensor<4x!whole>) -> tensor<2x2x!whole> {
  %r = stablehlo.reshape %x : (tensor<4x!whole>) -> tensor<2x2x!whole>
  return %r : tensor<2x2x!whole>
}
