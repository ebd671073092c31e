// RUN: hloreduce-opt %s --form-reductions --outline-programs | hloreduce-opt | filecheck %s

// CHECK-LABEL: @beside_a_foreign_op
// CHECK:         chlo.erf
// CHECK:         hloreduce.program
// CHECK:           hloreduce.reduction
// CHECK:           stablehlo.negate
func.func @beside_a_foreign_op(%x: tensor<8xf32>, %zero: tensor<f32>) -> tensor<f32> {
  %y = chlo.erf %x : tensor<8xf32> -> tensor<8xf32>
  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  %r = stablehlo.negate %sum : tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: @negative_no_form
// CHECK-NOT:     hloreduce.program
func.func @negative_no_form(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = chlo.erf %x : tensor<8xf32> -> tensor<8xf32>
  %r = stablehlo.negate %y : tensor<8xf32>
  return %r : tensor<8xf32>
}
