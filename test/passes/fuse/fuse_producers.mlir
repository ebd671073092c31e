// RUN: hloreduce-opt %s --form-reductions --fuse-producers | filecheck %s

// Producers go in, and consumers stay out.
// CHECK-LABEL: @norm
// CHECK-SAME:    (%[[X:.*]]: tensor<4x6xf32>,
// CHECK-NEXT:    %[[SUM:.*]] = hloreduce.reduction
// CHECK:         hloreduce.load %[[X]], offset = 0, strides = [1, 6]
// CHECK-NEXT:    stablehlo.multiply
// CHECK:         stablehlo.sqrt %[[SUM]] : tensor<6xf32>
func.func @norm(%x: tensor<4x6xf32>, %init: tensor<f32>) -> tensor<6xf32> {
  %turned = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %squares = stablehlo.multiply %turned, %turned : tensor<6x4xf32>
  %sum = stablehlo.reduce(%squares init: %init) applies stablehlo.add across dimensions = [1] : (tensor<6x4xf32>, tensor<f32>) -> tensor<6xf32>
  %root = stablehlo.sqrt %sum : tensor<6xf32>
  return %root : tensor<6xf32>
}

// Functions with a vector form go in. A remainder has none.
// CHECK-LABEL: @functions
// CHECK-NEXT:    %[[REST:.*]] = stablehlo.remainder
// CHECK-NEXT:    hloreduce.reduction
// CHECK:         hloreduce.load %[[REST]],
// CHECK:         stablehlo.sine
// CHECK:         stablehlo.power
func.func @functions(%x: tensor<64xf32>, %y: tensor<64xf32>, %init: tensor<f32>) -> tensor<f32> {
  %rest = stablehlo.remainder %x, %y : tensor<64xf32>
  %sine = stablehlo.sine %rest : tensor<64xf32>
  %power = stablehlo.power %sine, %y : tensor<64xf32>
  %sum = stablehlo.reduce(%power init: %init) applies stablehlo.add across dimensions = [0] : (tensor<64xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

// A kernel cannot compute one element of a sort.
// CHECK-LABEL: @negative_a_sort
// CHECK:         %[[SORTED:.*]] = "stablehlo.sort"
// CHECK:         hloreduce.load %[[SORTED]],
func.func @negative_a_sort(%x: tensor<64xi32>, %init: tensor<i32>) -> tensor<i32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<64xi32>) -> tensor<64xi32>
  %sum = stablehlo.reduce(%sorted init: %init) applies stablehlo.add across dimensions = [0] : (tensor<64xi32>, tensor<i32>) -> tensor<i32>
  return %sum : tensor<i32>
}
