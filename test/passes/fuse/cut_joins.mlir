// RUN: hloreduce-opt %s --form-reductions --cut-joins | FileCheck %s

// CHECK-LABEL: @reduced_axis
// CHECK-NOT: concatenate
// CHECK: hloreduce.reduction sizes = [4, 30], dimensions = [1]
// CHECK: hloreduce.reduction sizes = [4, 50], dimensions = [1]
// CHECK: hloreduce.reduction sizes = [4, 1], dimensions = [1]
func.func @reduced_axis(%a: tensor<4x30xf32>, %b: tensor<4x50xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %joined = stablehlo.concatenate %a, %b, dim = 1 : (tensor<4x30xf32>, tensor<4x50xf32>) -> tensor<4x80xf32>
  %0 = stablehlo.reduce(%joined init: %init) applies stablehlo.add across dimensions = [1] : (tensor<4x80xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @kept_axis
// CHECK: hloreduce.reduction sizes = [4, 30], dimensions = [0]
// CHECK: hloreduce.reduction sizes = [4, 50], dimensions = [0]
// CHECK: stablehlo.concatenate{{.*}} -> tensor<80xf32>
func.func @kept_axis(%a: tensor<4x30xf32>, %b: tensor<4x50xf32>, %init: tensor<f32>) -> tensor<80xf32> {
  %joined = stablehlo.concatenate %a, %b, dim = 1 : (tensor<4x30xf32>, tensor<4x50xf32>) -> tensor<4x80xf32>
  %0 = stablehlo.reduce(%joined init: %init) applies stablehlo.add across dimensions = [0] : (tensor<4x80xf32>, tensor<f32>) -> tensor<80xf32>
  return %0 : tensor<80xf32>
}

// CHECK-LABEL: @negative_left_fold
// CHECK: stablehlo.concatenate{{.*}} -> tensor<4x80xf32>
// CHECK: hloreduce.reduction sizes = [4, 80], dimensions = [1]
func.func @negative_left_fold(%a: tensor<4x30xf32>, %b: tensor<4x50xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %joined = stablehlo.concatenate %a, %b, dim = 1 : (tensor<4x30xf32>, tensor<4x50xf32>) -> tensor<4x80xf32>
  %0 = stablehlo.reduce(%joined init: %init) across dimensions = [1] : (tensor<4x80xf32>, tensor<f32>) -> tensor<4xf32>
    reducer(%x: tensor<f32>, %y: tensor<f32>) {
      %difference = stablehlo.subtract %x, %y : tensor<f32>
      stablehlo.return %difference : tensor<f32>
    }
  return %0 : tensor<4xf32>
}
