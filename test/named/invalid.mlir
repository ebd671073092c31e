// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @unknown_kind(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{kind is 'mode'; expected one of 'sum'}}
  %r = "hloreduce.reduce"(%x) {kind = "mode", dimensions = array<i64: 1>}
      : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @unknown_attribute(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{an attribute's name is 'keepdims'}}
  %r = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 1>, keepdims = true}
      : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @dimension_out_of_range(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{dimensions are [2]; expected distinct axes}}
  %r = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 2>}
      : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @wrong_shape(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{expected the shape (2,), or (2, 1) to keep the axes}}
  %r = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 1>}
      : (tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @unnamed_operand(%x: tensor<2x3xf32>, %y: tensor<f32>) {
  // expected-error@+1 {{operands must name each of the 1 operands}}
  %r = "hloreduce.reduce"(%x, %y) {kind = "sum", dimensions = array<i64: 1>}
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @unknown_operand(%x: tensor<2x3xf32>, %y: tensor<f32>) {
  // expected-error@+1 {{an operand's name is 'gamma'}}
  %r = "hloreduce.reduce"(%x, %y) {kind = "sum", dimensions = array<i64: 1>, operands = ["gamma"]}
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @beta_alone(%x: tensor<2x3xf32>, %y: tensor<f32>) {
  // expected-error@+1 {{beta and prior must be given together}}
  %r = "hloreduce.reduce"(%x, %y) {kind = "sum", dimensions = array<i64: 1>, operands = ["beta"]}
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @ddof_as_text(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{ddof must be a number}}
  %r = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 1>, ddof = "one"}
      : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @narrow_index(%x: tensor<200xf32>) {
  // expected-error@+1 {{expected a signed integer that holds 200}}
  %r = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 0>}
      : (tensor<200xf32>) -> tensor<i8>
  return
}

// -----

func.func @empty_max(%x: tensor<0xf32>) {
  // expected-error@+1 {{max has no identity}}
  %r = "hloreduce.reduce"(%x) {kind = "max", dimensions = array<i64: 0>}
      : (tensor<0xf32>) -> tensor<f32>
  return
}

// -----

func.func @complex_input(%x: tensor<2xcomplex<f32>>) {
  // expected-error@+1 {{of complex<f32> cannot give f32}}
  %r = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 0>}
      : (tensor<2xcomplex<f32>>) -> tensor<f32>
  return
}
