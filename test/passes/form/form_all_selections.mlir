// RUN: hloreduce-opt %s --form-all-selections | filecheck %s
// RUN: hloreduce-opt %s --form-selection | filecheck %s --check-prefix=FEW

// CHECK-LABEL: @every_tenth
// CHECK:         "hloreduce.selection"
// FEW-NOT:       "hloreduce.selection"
func.func @every_tenth(%x: tensor<5000xi32>) -> tensor<500xi32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5000xi32>) -> tensor<5000xi32>
  %some = stablehlo.slice %sorted [0:5000:10] : (tensor<5000xi32>) -> tensor<500xi32>
  return %some : tensor<500xi32>
}

// CHECK-LABEL: @negative_all_is_read
// CHECK:         "stablehlo.sort"
func.func @negative_all_is_read(%x: tensor<5000xi32>) -> tensor<5000xi32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<5000xi32>) -> tensor<5000xi32>
  return %sorted : tensor<5000xi32>
}
