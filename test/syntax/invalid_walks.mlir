// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @row_does_not_divide_the_operand(%x: tensor<10x4xf32>, %ids: tensor<32xi32>) {
  // expected-error@+1 {{with 3 elements a segment}}
  %r = "hloreduce.segments"(%x) ({
    %id = hloreduce.load %ids offset = 0, strides = [0, 1, 0] : (tensor<32xi32>) -> tensor<i32>
    stablehlo.return %id : tensor<i32>
  }, {
    %row = hloreduce.index offset = 0, strides = [0, 1, 0] : tensor<i32>
    %column = hloreduce.index offset = 0, strides = [0, 0, 1] : tensor<i64>
    %term = "hloreduce.lookup"(%x, %row, %column) {last = 9, step = 4} : (tensor<10x4xf32>, tensor<i32>, tensor<i64>) -> tensor<f32>
    stablehlo.return %term : tensor<f32>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }, {
  ^bb0(%total: tensor<f32>, %old: tensor<f32>):
    stablehlo.return %old : tensor<f32>
  }) {sizes = array<i64: 1, 8, 3>, dimensions = array<i64: 1>, identity = [dense<0.0> : tensor<f32>]} : (tensor<10x4xf32>) -> tensor<10x4xf32>
  return
}

// -----

func.func @parted_dimensions(%x: tensor<10x4xf32>, %ids: tensor<32xi32>) {
  // expected-error@+1 {{must be neighbouring axes}}
  %r = "hloreduce.segments"(%x) ({
    %id = hloreduce.load %ids offset = 0, strides = [0, 1, 0] : (tensor<32xi32>) -> tensor<i32>
    stablehlo.return %id : tensor<i32>
  }, {
    %row = hloreduce.index offset = 0, strides = [0, 1, 0] : tensor<i32>
    %column = hloreduce.index offset = 0, strides = [0, 0, 1] : tensor<i64>
    %term = "hloreduce.lookup"(%x, %row, %column) {last = 9, step = 4} : (tensor<10x4xf32>, tensor<i32>, tensor<i64>) -> tensor<f32>
    stablehlo.return %term : tensor<f32>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }, {
  ^bb0(%total: tensor<f32>, %old: tensor<f32>):
    stablehlo.return %old : tensor<f32>
  }) {sizes = array<i64: 1, 8, 4>, dimensions = array<i64: 0, 2>, identity = [dense<0.0> : tensor<f32>]} : (tensor<10x4xf32>) -> tensor<10x4xf32>
  return
}

// -----

func.func @segment_moves_along_the_row(%x: tensor<10x4xf32>, %ids: tensor<32xi32>) {
  // expected-error@+1 {{the strides of the row's axes must be 0}}
  %r = "hloreduce.segments"(%x) ({
    %id = hloreduce.load %ids offset = 0, strides = [0, 4, 1] : (tensor<32xi32>) -> tensor<i32>
    stablehlo.return %id : tensor<i32>
  }, {
    %row = hloreduce.index offset = 0, strides = [0, 1, 0] : tensor<i32>
    %column = hloreduce.index offset = 0, strides = [0, 0, 1] : tensor<i64>
    %term = "hloreduce.lookup"(%x, %row, %column) {last = 9, step = 4} : (tensor<10x4xf32>, tensor<i32>, tensor<i64>) -> tensor<f32>
    stablehlo.return %term : tensor<f32>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }, {
  ^bb0(%total: tensor<f32>, %old: tensor<f32>):
    stablehlo.return %old : tensor<f32>
  }) {sizes = array<i64: 1, 8, 4>, dimensions = array<i64: 1>, identity = [dense<0.0> : tensor<f32>]} : (tensor<10x4xf32>) -> tensor<10x4xf32>
  return
}

// -----

func.func @lookup_beyond_its_table(%x: tensor<10x4xf32>, %ids: tensor<32xi32>) {
  %r = "hloreduce.segments"(%x) ({
    %id = hloreduce.load %ids offset = 0, strides = [0, 1, 0] : (tensor<32xi32>) -> tensor<i32>
    stablehlo.return %id : tensor<i32>
  }, {
    %row = hloreduce.index offset = 0, strides = [0, 1, 0] : tensor<i32>
    %column = hloreduce.index offset = 0, strides = [0, 0, 1] : tensor<i64>
    // expected-error@+1 {{this lookup reaches element 43}}
    %term = "hloreduce.lookup"(%x, %row, %column) {last = 10, step = 4} : (tensor<10x4xf32>, tensor<i32>, tensor<i64>) -> tensor<f32>
    stablehlo.return %term : tensor<f32>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }, {
  ^bb0(%total: tensor<f32>, %old: tensor<f32>):
    stablehlo.return %old : tensor<f32>
  }) {sizes = array<i64: 1, 8, 4>, dimensions = array<i64: 1>, identity = [dense<0.0> : tensor<f32>]} : (tensor<10x4xf32>) -> tensor<10x4xf32>
  return
}

// -----

func.func @float_key(%x: tensor<8xf32>) {
  // expected-error@+1 {{map must return a signed integer}}
  %r = "hloreduce.selection"() ({
    %key = hloreduce.load %x offset = 0, strides = [1] : (tensor<8xf32>) -> tensor<f32>
    stablehlo.return %key, %key : tensor<f32>, tensor<f32>
  }) {sizes = array<i64: 8>, reverse = false} : () -> tensor<2xf32>
  return
}

// -----

func.func @more_ranks_than_points(%x: tensor<8xi32>) {
  // expected-error@+1 {{a row must have 9 to}}
  %r = "hloreduce.selection"() ({
    %key = hloreduce.load %x offset = 0, strides = [1] : (tensor<8xi32>) -> tensor<i32>
    stablehlo.return %key, %key : tensor<i32>, tensor<i32>
  }) {sizes = array<i64: 8>, reverse = false} : () -> tensor<9xi32>
  return
}
