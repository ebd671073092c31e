// RUN: hloreduce-opt %s --form-reductions --fuse-producers --block-products | filecheck %s

// CHECK-LABEL: @large
// CHECK:         stablehlo.while
// CHECK:         dot_general{{.*}} -> tensor<512x4096xf32>
// CHECK:         hloreduce.reduction sizes = [512, 4096], dimensions = [1]
func.func @large(%a: tensor<4096x64xf32>, %init: tensor<f32>) -> tensor<4096xf32> {
  %s = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<4096x64xf32>, tensor<4096x64xf32>) -> tensor<4096x4096xf32>
  %max = stablehlo.reduce(%s init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<4096x4096xf32>, tensor<f32>) -> tensor<4096xf32>
  return %max : tensor<4096xf32>
}

// CHECK-LABEL: @negative_small
// CHECK-NEXT:    dot_general{{.*}} -> tensor<512x512xf32>
func.func @negative_small(%a: tensor<512x64xf32>, %init: tensor<f32>) -> tensor<512xf32> {
  %s = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<512x64xf32>, tensor<512x64xf32>) -> tensor<512x512xf32>
  %max = stablehlo.reduce(%s init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<512x512xf32>, tensor<f32>) -> tensor<512xf32>
  return %max : tensor<512xf32>
}
