// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @no_such_axis(%x: tensor<5xf32>) {
  // expected-error@+1 {{the dimension must be an axis of [5]}}
  %r = "hloreduce.sort"() ({
    %a = "hloreduce.load"(%x) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xf32>) -> tensor<f32>
    stablehlo.return %a, %a : tensor<f32>, tensor<f32>
  }) {sizes = array<i64: 5>, dimension = 1 : i64, directions = array<i64: 1>, reverse = false} : () -> tensor<5xf32>
  return
}

// -----

func.func @no_such_direction(%x: tensor<5xf32>) {
  // expected-error@+1 {{the directions must be 1 or -1 for each key, not [0]}}
  %r = "hloreduce.sort"() ({
    %a = "hloreduce.load"(%x) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xf32>) -> tensor<f32>
    stablehlo.return %a, %a : tensor<f32>, tensor<f32>
  }) {sizes = array<i64: 5>, dimension = 0 : i64, directions = array<i64: 0>, reverse = false} : () -> tensor<5xf32>
  return
}

// -----

func.func @short_result(%x: tensor<5xf32>) {
  // expected-error@+1 {{has results of 5 elements}}
  %r = "hloreduce.sort"() ({
    %a = "hloreduce.load"(%x) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xf32>) -> tensor<f32>
    stablehlo.return %a, %a : tensor<f32>, tensor<f32>
  }) {sizes = array<i64: 5>, dimension = 0 : i64, directions = array<i64: 1>, reverse = false} : () -> tensor<4xf32>
  return
}

// -----

func.func @no_value(%x: tensor<5xf32>) {
  // expected-error@+1 {{map must return a real key for each direction and then (tensor<f32>)}}
  %r = "hloreduce.sort"() ({
    %a = "hloreduce.load"(%x) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xf32>) -> tensor<f32>
    stablehlo.return %a : tensor<f32>
  }) {sizes = array<i64: 5>, dimension = 0 : i64, directions = array<i64: 1>, reverse = false} : () -> tensor<5xf32>
  return
}
