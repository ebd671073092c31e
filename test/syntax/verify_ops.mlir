// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @operand_count(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'stablehlo.add' takes 2 operands, but has 1}}
  %r = stablehlo.add %x : tensor<4x8xf32>
  return
}

// -----

func.func @operand_types(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{needs operands of one type, but has tensor<f32> and tensor<4x8xf32>}}
  %r = stablehlo.add %x, %zero : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @element_kind(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'stablehlo.and' is not defined on elements of type f32}}
  %r = stablehlo.and %x, %x : tensor<4x8xf32>
  return
}

// -----

func.func @result_type(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{gives tensor<4x8xf32>, but its result is declared as tensor<4xf32>}}
  %r = stablehlo.negate %x : (tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @not_a_tensor(%t: !stablehlo.token) {
  // expected-error@+1 {{works on tensors, not on !stablehlo.token}}
  %r = stablehlo.abs %t : !stablehlo.token
  return
}

// -----

func.func @predicate(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{needs a predicate of i1 elements}}
  %r = stablehlo.select %x, %x, %x : tensor<4x8xf32>, tensor<4x8xf32>
  return
}

// -----

func.func @direction(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{has direction 'LESS'; expected EQ, NE, GE, GT, LE, LT}}
  %r = stablehlo.compare LESS, %x, %x : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xi1>
  return
}

// -----

func.func @compare_c3(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{on f32 is FLOAT or TOTALORDER, not SIGNED [compare_c3]}}
  %r = stablehlo.compare LT, %x, %x, SIGNED : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xi1>
  return
}

// -----

func.func @bitcast_convert_c1(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[bitcast_convert_c1]}}
  %r = stablehlo.bitcast_convert %x : (tensor<4x8xf32>) -> tensor<4x8xi16>
  return
}

// -----

func.func @uniform_quantize_c2(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{needs a quantized result that expresses f32}}
  %r = stablehlo.uniform_quantize %x : (tensor<4x8xf32>) -> tensor<4x8xi8>
  return
}

// -----

func.func @scale_count(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{needs one scale for each index along axis 0}}
  %r = stablehlo.uniform_quantize %x : (tensor<4x8xf32>) -> tensor<4x8x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}

// -----

func.func @constant_c1() {
  // expected-error@+1 {{[constant_c1]}}
  %r = "stablehlo.constant"() {value = dense<1> : tensor<i32>} : () -> tensor<f32>
  return
}

// -----

func.func @iota_c1() {
  // expected-error@+1 {{has dimension 1, which tensor<4xf32> lacks [iota_c1]}}
  %r = stablehlo.iota dim = 1 : tensor<4xf32>
  return
}

// -----

func.func @reshape_c2(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{turns 32 elements into 4 [reshape_c2]}}
  %r = stablehlo.reshape %x : (tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @reshape_to_unknown_sizes(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{needs a result with known sizes}}
  %r = stablehlo.reshape %x : (tensor<4x8xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @broadcast_in_dim_c2(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[broadcast_in_dim_c2]}}
  %r = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<4x8xf32>) -> tensor<4x8x2xf32>
  return
}

// -----

func.func @broadcast_in_dim_c3(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[broadcast_in_dim_c3]}}
  %r = stablehlo.broadcast_in_dim %x, dims = [0, 3] : (tensor<4x8xf32>) -> tensor<4x8x2xf32>
  return
}

// -----

func.func @broadcast_in_dim_c4(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[broadcast_in_dim_c4]}}
  %r = stablehlo.broadcast_in_dim %x, dims = [0, 0] : (tensor<4x8xf32>) -> tensor<4x8x2xf32>
  return
}

// -----

func.func @broadcast_in_dim_c5(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[broadcast_in_dim_c5]}}
  %r = stablehlo.broadcast_in_dim %x, dims = [0, 2] : (tensor<4x8xf32>) -> tensor<4x8x2xf32>
  return
}

// -----

func.func @transpose_c2(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{not [0, 0] [transpose_c2]}}
  %r = stablehlo.transpose %x, dims = [0, 0] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @transpose_c3(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{gives tensor<8x4xf32>}}
  %r = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_c2(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[slice_c2]}}
  %r = stablehlo.slice %x [0:4] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_c3(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[slice_c3]}}
  %r = stablehlo.slice %x [0:4, 0:9] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_c4(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[slice_c4]}}
  %r = stablehlo.slice %x [0:4, 0:8:0] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @slice_c5(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[slice_c5]}}
  %r = stablehlo.slice %x [0:4, 0:8:2] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @get_tuple_element_c1(%t: tuple<tensor<f32>>) {
  // expected-error@+1 {{[get_tuple_element_c1]}}
  %r = stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

func.func @optimization_barrier_c1(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{[optimization_barrier_c1]}}
  %r = "stablehlo.optimization_barrier"(%x) : (tensor<4x8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @check_of_two_types(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{@check.expect_eq compares two tensors of one type}}
  check.expect_eq_const(%x, dense<1.0> : tensor<4xf32>) : tensor<4x8xf32>
  return
}

// -----

func.func @check_option(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{has no option 'tol'; it takes tolerance and rtol}}
  check.expect_almost_eq %x, %x, tol = 0.1 : tensor<4x8xf32>
  return
}

// -----

func.func @unordered_compare(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{must be one of oeq, une, oge, ogt, ole, olt}}
  %r = arith.cmpf ult, %x, %x : tensor<4x8xf32>
  return
}

// -----

func.func @missing_callee() {
  // expected-error@+1 {{the module has no function 'missing_caller'; did you mean 'missing_callee'?}}
  call @missing_caller() : () -> ()
  return
}

// -----

func.func private @callee() {
  return
}
func.func @wrong_call(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{@callee has type () -> (), but is called as (tensor<4x8xf32>) -> ()}}
  call @callee(%x) : (tensor<4x8xf32>) -> ()
  return
}

// -----

func.func @recursive() {
  // expected-error@+1 {{recursion is not supported: @recursive calls @recursive}}
  call @recursive() : () -> ()
  return
}

// -----

func.func @ping() {
  // expected-error@+1 {{recursion is not supported: @ping calls @pong calls @ping}}
  call @pong() : () -> ()
  return
}
func.func @pong() {
  call @ping() : () -> ()
  return
}

// -----

func.func @twice() {
  return
}
// expected-error@+1 {{@twice is defined twice}}
func.func @twice() {
  return
}

// -----

// expected-error@+1 {{attribute 'name' needs a dialect's prefix here, as in 'user.name'}}
func.func @plain_argument_attribute(%x: tensor<f32> {name = "x"}) {
  return
}

// -----

!fine = tensor<2x!quant.uniform<i8:f32, 0.5>>
!coarse = tensor<2x!quant.uniform<i8:f32, 2.0>>
func.func @reshape_c1_changes_the_scale(%x: !fine) {
  // expected-error@+1 {{cannot turn !quant.uniform<i8:f32, 5.0e-01> into !quant.uniform<i8:f32, 2.0e+00> [reshape_c1]}}
  %r = stablehlo.reshape %x : (!fine) -> !coarse
  return
}

// -----

func @short_convolution() -> tensor<1x1x2xf32> {
  %x = constant dense<[[[1.0, 2.0, 3.0, 4.0, 5.0]]]> : tensor<1x1x5xf32>
  %w = constant dense<[[[1.0, 10.0]]]> : tensor<1x1x2xf32>
  // expected-error@+1 {{gives tensor<1x1x3xf32>, but its result is declared as tensor<1x1x2xf32>}}
  %y = "xla_hlo.conv"(%x, %w) {
    dimension_numbers = {
      input_batch_dimension = 0, input_feature_dimension = 1, input_spatial_dimensions = dense<2> : tensor<1xi64>,
      kernel_output_feature_dimension = 0, kernel_input_feature_dimension = 1,
      kernel_spatial_dimensions = dense<2> : tensor<1xi64>,
      output_batch_dimension = 0, output_feature_dimension = 1, output_spatial_dimensions = dense<2> : tensor<1xi64>},
    window_strides = dense<2> : tensor<1xi64>, padding = dense<[[1, 0]]> : tensor<1x2xi64>,
    batch_group_count = 1, feature_group_count = 1} : (tensor<1x1x5xf32>, tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  return %y : tensor<1x1x2xf32>
}
