// RUN: hloreduce-opt %s --pair-reduces | filecheck %s

// CHECK-LABEL: @body_of_two_ops
// CHECK:         stablehlo.reduce{{.*}} -> (tensor<f32>, tensor<i1>)
func.func @body_of_two_ops(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<f32> {
  %max = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
   reducer(%a: tensor<f32>, %b: tensor<f32>) {
    %wins = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %best = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
    stablehlo.return %best : tensor<f32>
  }
  return %max : tensor<f32>
}

// CHECK-LABEL: @negative_body_of_one_op
// CHECK-NOT:     i1
func.func @negative_body_of_one_op(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<f32> {
  %sum = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}
