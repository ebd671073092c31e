// RUN: hloreduce-opt %s --cse | FileCheck %s

// CHECK-LABEL: @shares
func.func @shares(%x: tensor<4xf32>, %zero: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  // CHECK-NEXT: %[[BACK:.*]] = {{.*}}stablehlo.reverse
  // CHECK-NEXT: %[[SUM:.*]] = stablehlo.reduce(%[[BACK]]
  // CHECK-NEXT: return %[[SUM]], %[[SUM]]
  %a = stablehlo.reverse %x, dims = [0] : tensor<4xf32>
  %b = stablehlo.reverse %x, dims = [0] : tensor<4xf32>
  %unused = stablehlo.abs %b : tensor<4xf32>
  %c = stablehlo.reduce(%a init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %d = stablehlo.reduce(%b init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return %c, %d : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @into_a_branch
func.func @into_a_branch(%p: tensor<i1>, %x: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  // CHECK-NEXT: %[[ABS:.*]] = stablehlo.abs
  // CHECK-NEXT: stablehlo.if
  // CHECK-NEXT: stablehlo.return %[[ABS]]
  // CHECK-COUNT-2: stablehlo.negate
  %a = stablehlo.abs %x : tensor<f32>
  %b = "stablehlo.if"(%p) ({
    %again = stablehlo.abs %x : tensor<f32>
    stablehlo.return %again : tensor<f32>
  }, {
    %inside = stablehlo.negate %x : tensor<f32>
    stablehlo.return %inside : tensor<f32>
  }) : (tensor<i1>) -> tensor<f32>
  %after = stablehlo.negate %x : tensor<f32>
  return %a, %b, %after : tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @negative_other_body
func.func @negative_other_body(%x: tensor<4xf32>, %zero: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  // CHECK-NEXT: applies stablehlo.add
  // CHECK-NEXT: applies stablehlo.maximum
  %a = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %b = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return %a, %b : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @negative_zeros_and_effects
func.func @negative_zeros_and_effects() -> tensor<f32> {
  // CHECK-COUNT-2: stablehlo.constant
  // CHECK-COUNT-2: stablehlo.custom_call @log
  // CHECK-NEXT: stablehlo.add
  %plus = stablehlo.constant dense<0.0> : tensor<f32>
  %minus = stablehlo.constant dense<-0.0> : tensor<f32>
  stablehlo.custom_call @log(%plus) {has_side_effect = true} : (tensor<f32>) -> ()
  stablehlo.custom_call @log(%plus) {has_side_effect = true} : (tensor<f32>) -> ()
  %sum = stablehlo.add %plus, %minus : tensor<f32>
  return %sum : tensor<f32>
}
