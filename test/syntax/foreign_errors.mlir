// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @misspelt_custom(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{unknown op 'stablehlo.redcue'; did you mean 'stablehlo.reduce'?}}
  %r = stablehlo.redcue(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @misspelt_generic(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{unknown op 'stablehlo.revrese'; did you mean 'stablehlo.reverse'?}}
  %r = "stablehlo.revrese"(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @misspelt_dialect(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{unknown op 'stablhlo.abs'; did you mean 'stablehlo.abs'?}}
  %r = stablhlo.abs %x : tensor<4x8xf32>
  return
}

// -----

func.func @no_dialect(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{unknown op 'negate'; did you mean 'stablehlo.negate'?}}
  %r = negate %x : tensor<4x8xf32>
  return
}

// -----

func.func @other_dialect(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'linalg.softmax' is of the linalg dialect, which is not read}}
  %r = linalg.softmax %x : tensor<4x8xf32>
  return
}

// -----

func.func @dialect_that_jaxlib_knows(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{unknown op 'math.erf'}}
  %r = math.erf %x : tensor<4x8xf32>
  return
}

// -----

func.func @foreign_syntax(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{expected 'dims'}}
  %r = stablehlo.reverse %x, axes = [0] : tensor<4x8xf32>
  return
}

// -----

func.func @foreign_constraint_in_custom_form(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{should be between [0, 2)}}
  %r = stablehlo.reverse %x, dims = [2] : tensor<4x8xf32>
  return
}

// -----

func.func @foreign_constraint_in_generic_form(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{should be between [0, 2)}}
  %r = "xla_hlo.reverse"(%x) {dimensions = dense<2> : tensor<1xi64>} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @owned_constraint_beside_foreign_syntax(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %v = stablehlo.reverse %x, dims = [0] : tensor<4x8xf32>
  // expected-error@+1 {{[reduce_c4]}}
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [2] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @undefined_beside_foreign_syntax(%x: tensor<4x8xf32>) {
  %v = stablehlo.reverse %x, dims = [0] : tensor<4x8xf32>
  // expected-error@+1 {{'%y' is not defined}}
  %r = stablehlo.add %v, %y : tensor<4x8xf32>
  return
}

// -----

func.func @mistyped_beside_foreign_syntax(%x: tensor<4x8xf32>) {
  %v = stablehlo.reverse %x, dims = [0] : tensor<4x8xf32>
  // expected-error@+1 {{'%v'}}
  %r = stablehlo.abs %v : tensor<4xf32>
  return
}

// -----

func.func @type_past_a_limit(%x: tensor<4x8xf32>, %shape: tensor<2xi64>) {
  // expected-error@+1 {{past the limit of 1 TiB}}
  %r = stablehlo.dynamic_reshape %x, %shape : (tensor<4x8xf32>, tensor<2xi64>) -> tensor<?x1000000000000xf32>
  return
}

// -----

func.func @shape_operand(%x: tensor<4x8xf32>) {
  %shape = stablehlo.constant dense<16> : tensor<1xi64>
  // expected-error@+1 {{output shape}}
  %r = stablehlo.dynamic_reshape %x, %shape : (tensor<4x8xf32>, tensor<1xi64>) -> tensor<32xf32>
  return
}
