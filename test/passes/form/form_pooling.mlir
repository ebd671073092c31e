// RUN: hloreduce-opt %s --form-pooling | filecheck %s

// CHECK-LABEL: @pairs
// CHECK:         %[[CHOSEN:.*]] = hloreduce.reduction sizes = [4], {{.*}} -> (tensor<4xi32>)
// CHECK-NEXT:    order = fold
// CHECK:         hloreduce.reduction sizes = [4, 2, 1], dimensions = [] -> (tensor<8xf32>)
// CHECK:         hloreduce.load %[[CHOSEN]], offset = 0, strides = [1, 0, 1]
func.func @pairs(%x: tensor<8xf32>, %dy: tensor<4xf32>, %init: tensor<f32>) -> tensor<8xf32> {
  %dx = "stablehlo.select_and_scatter"(%x, %dy, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %s = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 2>} : (tensor<8xf32>, tensor<4xf32>, tensor<f32>) -> tensor<8xf32>
  return %dx : tensor<8xf32>
}

// CHECK-LABEL: @negative_no_sum
// CHECK:         stablehlo.select_and_scatter
func.func @negative_no_sum(%x: tensor<8xf32>, %dy: tensor<4xf32>, %init: tensor<f32>) -> tensor<8xf32> {
  %dx = "stablehlo.select_and_scatter"(%x, %dy, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 2>} : (tensor<8xf32>, tensor<4xf32>, tensor<f32>) -> tensor<8xf32>
  return %dx : tensor<8xf32>
}
