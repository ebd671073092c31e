// RUN: hloreduce-opt %s --load-pass-plugin=%S/Inputs/rules.py --dots-as-sums --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @rewritten
func.func @rewritten(%x: tensor<4xf32>) -> (tensor<f32>, tensor<f32>) {
  // CHECK: stablehlo.reduce({{.*}}) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %dot = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  // expected-warning@+1 {{its operand has 2 users}}
  %size = stablehlo.abs %dot : tensor<f32>
  return %dot, %size : tensor<f32>, tensor<f32>
}

// -----

func.func @two_errors(%x: tensor<4xf32>) {
  // expected-error@+1 {{a batch is not supported}}
  %a = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // expected-error@+1 {{a batch is not supported}}
  %b = stablehlo.dot_general %a, %x, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func @and_a_third(%x: tensor<4xf32>) {
  // expected-error@+1 {{a batch is not supported}}
  %a = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}
