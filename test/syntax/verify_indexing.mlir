// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @dot_general_c10(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{has contracting dimensions of sizes [3] on the left, but [2] on the right [dot_general_c10]}}
  %y = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @dot_general_c11(%x: tensor<3xf32>) {
  // expected-error@+1 {{each one of DEFAULT, HIGH, HIGHEST [dot_general_c11]}}
  %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], precision = [LOW, LOW] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @dot_general_c15(%x: tensor<3xf32>, %q: tensor<3x!quant.uniform<i8:f32, 0.5:1>>) {
  // expected-error@+1 {{needs a right operand whose zero points are 0 [dot_general_c15]}}
  %y = stablehlo.dot_general %x, %q, contracting_dims = [0] x [0] : (tensor<3xf32>, tensor<3x!quant.uniform<i8:f32, 0.5:1>>) -> tensor<f32>
  return
}

// -----

func.func @misspelt_field(%x: tensor<3xf32>) {
  // expected-error@+1 {{has no field 'lhs_contracting_dims'; did you mean 'lhs_contracting_dimensions'?}}
  %y = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dims = [0]>} : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @convolution_layout(%x: tensor<1x4x2xf32>) {
  // expected-error@+1 {{the kernel of a convolution must name each of i, o and its spatial axes}}
  %y = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[1, i, o]->[b, 0, f], window = {} : (tensor<1x4x2xf32>, tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @convolution_c14(%x: tensor<1x4x2xf32>) {
  // expected-error@+1 {{has 2 features in a group, but its kernel takes 4 [convolution_c14]}}
  %y = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  return
}

// -----

func.func @gather_c21(%x: tensor<2x3xf32>, %i: tensor<i32>) {
  // expected-error@+1 {{cannot take slices of sizes [1, 4] from tensor<2x3xf32> [gather_c21]}}
  %y = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0]>,
    slice_sizes = array<i64: 1, 4>}> : (tensor<2x3xf32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @scatter_c21(%x: tensor<3xf32>, %i: tensor<i32>, %u: tensor<f32>) {
  // expected-error@+1 {{has scatter_dims_to_operand_dims and input_batching_dims [1], out of range for tensor<3xf32> [scatter_c21]}}
  %y = "stablehlo.scatter"(%x, %i, %u) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [1]>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) : (tensor<3xf32>, tensor<i32>, tensor<f32>) -> tensor<3xf32>
  return
}

// -----

func.func @select_and_scatter_c9(%x: tensor<1xf32>, %init: tensor<f32>) {
  // expected-error@+1 {{needs a select region from two tensor<f32> to tensor<i1> [select_and_scatter_c9]}}
  %y = "stablehlo.select_and_scatter"(%x, %x, %init) <{window_dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) : (tensor<1xf32>, tensor<1xf32>, tensor<f32>) -> tensor<1xf32>
  return
}

// -----

func.func @sort_c5(%x: tensor<3xf32>) {
  // expected-error@+1 {{a comparator from (tensor<f32>, tensor<f32>) to tensor<i1> [sort_c5]}}
  %y = "stablehlo.sort"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @concatenate_c2(%x: tensor<2x3xf32>, %z: tensor<1x3xf32>) {
  // expected-error@+1 {{cannot join tensor<2x3xf32> and tensor<1x3xf32> along axis 1 [concatenate_c2]}}
  %y = stablehlo.concatenate %x, %z, dim = 1 : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @other_scales(%x: tensor<1x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error@+1 {{only moves codes, so it cannot mix the quantized types}}
  %y = stablehlo.concatenate %x, dim = 0 : (tensor<1x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x!quant.uniform<i8:f32, 2.0>>
  return
}

// -----

func.func @pad_c4(%x: tensor<3xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{gives tensor<6xf32>, but its result is declared as tensor<4xf32> [pad_c4]}}
  %y = stablehlo.pad %x, %zero, low = [1], high = [0], interior = [1] : (tensor<3xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @dynamic_slice_c2(%x: tensor<2x3xf32>, %i: tensor<i32>) {
  // expected-error@+1 {{needs a start index for each axis of tensor<2x3xf32>, but has 1 [dynamic_slice_c2]}}
  %y = stablehlo.dynamic_slice %x, %i, sizes = [1, 1] : (tensor<2x3xf32>, tensor<i32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @dynamic_update_slice_c6(%x: tensor<2xf32>, %u: tensor<3xf32>, %i: tensor<i32>) {
  // expected-error@+1 {{cannot fit tensor<3xf32> into tensor<2xf32> [dynamic_update_slice_c6]}}
  %y = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<2xf32>, tensor<3xf32>, tensor<i32>) -> tensor<2xf32>
  return
}
