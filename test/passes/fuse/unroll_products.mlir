// RUN: hloreduce-opt %s --form-reductions --fuse-producers --unroll-products | filecheck %s

// CHECK-LABEL:   @thin
// CHECK-NOT:       dot_general
// CHECK:           hloreduce.reduction sizes = [512, 512], dimensions = [1]
// CHECK-COUNT-2:   stablehlo.add {{.*}}hloreduce.fused
func.func @thin(%a: tensor<512x2xf32>, %init: tensor<f32>) -> tensor<512xf32> {
  %s = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<512x2xf32>, tensor<512x2xf32>) -> tensor<512x512xf32>
  %max = stablehlo.reduce(%s init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<512x512xf32>, tensor<f32>) -> tensor<512xf32>
  return %max : tensor<512xf32>
}

// CHECK-LABEL: @negative_thick
// CHECK-NEXT:    dot_general{{.*}} -> tensor<512x512xf32>
func.func @negative_thick(%a: tensor<512x64xf32>, %init: tensor<f32>) -> tensor<512xf32> {
  %s = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<512x64xf32>, tensor<512x64xf32>) -> tensor<512x512xf32>
  %max = stablehlo.reduce(%s init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<512x512xf32>, tensor<f32>) -> tensor<512xf32>
  return %max : tensor<512xf32>
}
