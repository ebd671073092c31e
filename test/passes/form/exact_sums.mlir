// RUN: hloreduce-opt %s --exact-sums --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @sum
// CHECK: %[[FAST:.*]]:2 = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>, tensor<4xi1>)
// CHECK: combine({{.*}}: tensor<f64>
// CHECK: %[[PROVED:.*]] = hloreduce.reduction sizes = [4], dimensions = [0] -> (tensor<i1>)
// CHECK: hloreduce.load %[[FAST]]#1
// CHECK: %[[SUMS:.*]] = "stablehlo.if"(%[[PROVED]])
// CHECK-NEXT: stablehlo.return %[[FAST]]#0
// CHECK: hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
// CHECK: combine({{.*}}: tensor<i64>
// CHECK: return %[[SUMS]]
func.func @sum(%x: tensor<4x8xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1]
      : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// CHECK-LABEL: @negative_bodies_that_do_not_round
// CHECK-NOT: stablehlo.if
// CHECK: {{^ *return}}
func.func @negative_bodies_that_do_not_round(%x: tensor<8xf32>, %a: tensor<f32>, %n: tensor<8xi32>, %b: tensor<i32>)
    -> (tensor<f32>, tensor<i32>) {
  %r = stablehlo.reduce(%x init: %a) applies stablehlo.maximum across dimensions = [0]
      : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  %s = stablehlo.reduce(%n init: %b) applies stablehlo.multiply across dimensions = [0]
      : (tensor<8xi32>, tensor<i32>) -> tensor<i32>
  return %r, %s : tensor<f32>, tensor<i32>
}

// -----

func.func @product(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<f32> {
  // expected-error@+1 {{a float product cannot be made exact}}
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.multiply across dimensions = [0]
      : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// -----

func.func @sum_of_unknown_length(%x: tensor<?xf32>, %init: tensor<f32>) -> tensor<f32> {
  // expected-warning@+2 {{dynamic shape}}
  // expected-error@+1 {{exact mode needs static shapes}}
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// -----

func.func @scatter_that_is_no_plain_sum(%x: tensor<4xf32>, %at: tensor<9xi32>, %v: tensor<9xf32>) -> tensor<4xf32> {
  // expected-error@+1 {{the float sums of this stablehlo.scatter cannot be made exact}}
  %r = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    %c = stablehlo.abs %sum : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<4xf32>, tensor<9xi32>, tensor<9xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @batch_norm(%x: tensor<9x2xf32>, %w: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error@+1 {{the float sums of this stablehlo.batch_norm_training cannot be made exact}}
  %r:3 = "stablehlo.batch_norm_training"(%x, %w, %w) {epsilon = 0.0 : f32, feature_index = 1 : i64}
    : (tensor<9x2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<9x2xf32>, tensor<2xf32>, tensor<2xf32>)
  return %r#1 : tensor<2xf32>
}
