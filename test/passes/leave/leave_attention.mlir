// RUN: hloreduce-opt %s --inline --leave-attention --form-reductions | filecheck %s

!scores = tensor<512x512xf32>

// CHECK-LABEL: @attention
// CHECK:         stablehlo.reduce{{.*}}hloreduce.xla = "XLA fuses this softmax
// CHECK:         stablehlo.reduce{{.*}}hloreduce.xla = "XLA fuses this softmax
func.func @attention(%q: !scores, %k: !scores, %v: !scores) -> !scores {
  %s = "stablehlo.dot_general"(%q, %k) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>} : (!scores, !scores) -> !scores
  %w = func.call @softmax(%s) : (!scores) -> !scores
  %r = "stablehlo.dot_general"(%w, %v) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>} : (!scores, !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @negative_no_product_after
// CHECK:         hloreduce.reduction
func.func @negative_no_product_after(%q: !scores, %k: !scores) -> !scores {
  %s = "stablehlo.dot_general"(%q, %k) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>} : (!scores, !scores) -> !scores
  %w = func.call @softmax(%s) : (!scores) -> !scores
  return %w : !scores
}

func.func private @softmax(%x: !scores) -> !scores {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %max = stablehlo.reduce(%x init: %least) applies stablehlo.maximum across dimensions = [1] : (!scores, tensor<f32>) -> tensor<512xf32>
  %peaks = stablehlo.broadcast_in_dim %max, dims = [0] : (tensor<512xf32>) -> !scores
  %shifted = stablehlo.subtract %x, %peaks : !scores
  %powers = stablehlo.exponential %shifted : !scores
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [1] : (!scores, tensor<f32>) -> tensor<512xf32>
  %totals = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<512xf32>) -> !scores
  %weights = stablehlo.divide %powers, %totals : !scores
  return %weights : !scores
}
