// RUN: %opt %s --split --verify-diagnostics

func.func @ragged(%x: tensor<100xf32>, %zero: tensor<f32>) -> tensor<f32> {
  // expected-warning@+1 {{100 terms do not fill tiles of 64}}
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<100xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @dynamic(%x: tensor<?xf32>, %zero: tensor<f32>) -> tensor<f32> {
  // expected-error@+1 {{a sum with a dynamic shape cannot be split}}
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}
