// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @reduce_c1_shapes(%x: tensor<4x8xf32>, %zero: tensor<f32>, %y: tensor<4xf32>) {
  // expected-error@+1 {{the inputs (tensor<4x8xf32>, tensor<4xf32>) differ in shape [reduce_c1]}}
  %r:2 = "stablehlo.reduce"(%x, %y, %zero, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
    stablehlo.return %a, %b : tensor<f32>, tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>)
  return
}

// -----

func.func @reduce_c2_init_type(%x: tensor<4x8xf32>, %zero: tensor<i32>) {
  // expected-error@+1 {{the init value is i32, but its input is f32 [reduce_c2]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c3_no_init(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{found 1 operands and 1 results [reduce_c3]}}
  %r = "stablehlo.reduce"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_i2_init_rank(%x: tensor<4x8xf32>, %zero: tensor<4xf32>) {
  // expected-error@+1 {{an init value must have rank 0, not tensor<4xf32> [reduce_i2]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c4_too_large(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{dimension 2 is out of range for tensor<4x8xf32>; expected 0 or 1 [reduce_c4]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [2] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c4_negative(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{dimension -1 is out of range}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [-1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c5_repeated_dimension(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{dimension 1 is listed twice [reduce_c5]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1, 1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c6_argument_count(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the body must take 2 tensors of rank 0, not (tensor<f32>) [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c6_argument_rank(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the body must take 2 tensors of rank 0}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<4xf32>, %b: tensor<4xf32>):
    stablehlo.return %a : tensor<4xf32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c6_sides_differ(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the body takes (tensor<f32>) on the left, but (tensor<i32>) on the right [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<i32>):
    stablehlo.return %a : tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c6_return(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the body must return (tensor<f32>), not (tensor<f32>, tensor<f32>) [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a, %b : tensor<f32>, tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c6_narrowing(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{an input of f32 cannot be widened to the body's f16 [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f16>, %b: tensor<f16>):
    stablehlo.return %a : tensor<f16>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf16>
  return
}

// -----

func.func @reduce_c6_other_family(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{an input of f32 cannot be widened to the body's i64 [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<i64>, %b: tensor<i64>):
    stablehlo.return %a : tensor<i64>
  }) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xi64>
  return
}

// -----

func.func @reduce_c6_no_body(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{needs one region, its body, but has 0 [reduce_c6]}}
  %r = "stablehlo.reduce"(%x, %zero) {dimensions = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_c7_kept_axis(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the result must be tensor<4xf32>, not tensor<4x1xf32> [reduce_c7]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @reduce_c8_result_type(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the result must be tensor<4xf32>, not tensor<4xf64> [reduce_c8]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf64>
  return
}

// -----

func.func @no_dimensions(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{needs the attribute 'dimensions'; is it misspelt as 'dimension'?}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {dimension = array<i64: 1>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @dimensions_not_a_list(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{needs a list such as array<i64: 0, 1> as its 'dimensions'}}
  %r = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {dimensions = 1} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @applies_an_op_that_does_not_commute(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{'applies' takes one input and one of add, multiply}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.subtract across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @reduce_window_c4_rank(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{'window_dimensions' needs an entry for each axis}}
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @reduce_window_c7_stride(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{'window_strides' must be positive, not [2, 0] [reduce_window_c7]}}
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 0>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @reduce_window_c12_padding(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{'padding' must be tensor<2x2xi64>, not tensor<2xi64> [reduce_window_c12]}}
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 2>, padding = dense<0> : tensor<2xi64>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @reduce_window_c15_shape(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the result must be tensor<3x7xf32>, not tensor<2x4xf32> [reduce_window_c15]}}
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @reduce_window_padded_past_the_limit(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{past the limit of 1 TiB}}
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 2>, padding = dense<1000000000> : tensor<2x2xi64>} : (tensor<4x8xf32>, tensor<f32>) -> tensor<2x4xf32>
  return
}
