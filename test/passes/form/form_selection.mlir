// RUN: hloreduce-opt %s --form-selection --fuse-producers | hloreduce-opt | filecheck %s

// CHECK-LABEL: @top_k
// CHECK-NEXT:    "hloreduce.selection"()
// CHECK:           stablehlo.exponential
// CHECK:         reverse = false, sizes = array<i64: 4, 500>} : () -> (tensor<4x3xf32>, tensor<4x3xi32>)
func.func @top_k(%x: tensor<4x500xf32>) -> (tensor<4x3xf32>, tensor<4x3xi32>) {
  %e = stablehlo.exponential %x : tensor<4x500xf32>
  %r:2 = "chlo.top_k"(%e) {k = 3 : i64} : (tensor<4x500xf32>) -> (tensor<4x3xf32>, tensor<4x3xi32>)
  return %r#0, %r#1 : tensor<4x3xf32>, tensor<4x3xi32>
}

// CHECK-LABEL: @last_of_a_sort
// CHECK-NOT:     stablehlo.sort
// CHECK:         reverse = true, sizes = array<i64: 500>} : () -> tensor<2xi32>
func.func @last_of_a_sort(%x: tensor<500xi32>) -> tensor<2xi32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<500xi32>) -> tensor<500xi32>
  %last = stablehlo.slice %sorted [498:500] : (tensor<500xi32>) -> tensor<2xi32>
  return %last : tensor<2xi32>
}

// CHECK-LABEL: @negative_no_total_order
// CHECK:         "stablehlo.sort"
func.func @negative_no_total_order(%x: tensor<500xf32>) -> tensor<2xf32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<500xf32>) -> tensor<500xf32>
  %first = stablehlo.slice %sorted [0:2] : (tensor<500xf32>) -> tensor<2xf32>
  return %first : tensor<2xf32>
}
