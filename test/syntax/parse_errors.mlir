// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @undefined(%input: tensor<f32>) {
  // expected-error@+1 {{'%inptu' is not defined; did you mean '%input'?}}
  %r = stablehlo.abs %inptu : tensor<f32>
  return
}

// -----

func.func @used_as_another_type(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'%x' has type tensor<4x8xf32>, but is used as tensor<f32>}}
  %r = stablehlo.abs %x : tensor<f32>
  return
}

// -----

func.func @defined_twice(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'%x' is defined twice}}
  %x = stablehlo.abs %x : tensor<4x8xf32>
  return
}

// -----

func.func @result_count(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'stablehlo.abs' has 1 results, but 2 are named}}
  %r:2 = stablehlo.abs %x : tensor<4x8xf32>
  return
}

// -----

func.func @type_count(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{has 2 operands, but 1 types}}
  %r = "stablehlo.add"(%x, %x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @missing_colon(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{expected ':', found 'tensor'}}
  %r = stablehlo.abs %x tensor<4x8xf32>
  return
}

// -----

func.func @open_string(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{this string has no closing quote}}
  %r = "stablehlo.abs(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @repeated_attribute(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{attribute 'a' is given twice}}
  %r = stablehlo.abs %x {a = 1, a = 2} : tensor<4x8xf32>
  return
}

// -----

func.func @undefined_alias(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{'#nothing' is not defined}}
  %r = stablehlo.abs %x {a = #nothing} : tensor<4x8xf32>
  return
}

// -----

// expected-error@+1 {{nesting is past the limit of 64 levels}}
#circle = [#circle]

// -----

func.func @wrong_return(%x: tensor<4x8xf32>) -> tensor<f32> {
  // expected-error@+1 {{@wrong_return returns (tensor<4x8xf32>), but its type says (tensor<f32>)}}
  return %x : tensor<4x8xf32>
}

// -----

func.func @no_return(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{a block must end with a return}}
  %r = stablehlo.abs %x : tensor<4x8xf32>
}

// -----

func.func @cut_off(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{expected a value such as %0, found the end of the file}}
  %r = stablehlo.add %x, %x : tensor<4x8xf32> %s = stablehlo.add (

// -----

// expected-error@+1 {{expected '{' and the body of @external}}
func.func private @external()

// -----

// expected-error@+1 {{'stablehlo.constant' must stand in a function}}
%c = stablehlo.constant dense<1> : tensor<i32>

// -----

// expected-error@+1 {{a file holds one module}}
module {}
module {}

// -----

// expected-error@+1 {{unknown type 'bf61'; did you mean 'bf16'?}}
func.func @misspelt_type(%x: tensor<4xbf61>) {
  return
}

// -----

// expected-error@+1 {{a tensor of unknown rank cannot be compiled}}
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error@+1 {{values of type tensor<4xtf32> are not supported}}
func.func @unsupported_type(%x: tensor<4xtf32>) {
  return
}

// -----

// expected-error@+1 {{a tensor of rank 33 is past the limit of 32}}
func.func @rank_limit(%x: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error@+1 {{tensor<1000000x1000000xf32> is past the limit of 1 TiB for one tensor}}
func.func @size_limit(%x: tensor<1000000x1000000xf32>) {
  return
}

// -----

// expected-error@+1 {{the scale of a quantized type must be positive and finite}}
func.func @zero_scale(%x: tensor<!quant.uniform<i8:f32, 0.0>>) {
  return
}

// -----

// expected-error@+1 {{must lie within i8}}
func.func @zero_point(%x: tensor<!quant.uniform<i8:f32, 1.0:200>>) {
  return
}

// -----

func.func @too_few_elements() {
  // expected-error@+1 {{this literal has 3 elements, but tensor<4xf32> has 4}}
  %c = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<4xf32>
  return
}

// -----

func.func @ragged() {
  // expected-error@+1 {{the brackets of this literal do not match tensor<2x2xi32>}}
  %c = stablehlo.constant dense<[[1, 2, 3], [4]]> : tensor<2x2xi32>
  return
}

// -----

func.func @integer_for_a_float() {
  // expected-error@+1 {{expected a float for type f32; write 1.0}}
  %c = stablehlo.constant dense<1> : tensor<f32>
  return
}

// -----

func.func @float_for_an_integer() {
  // expected-error@+1 {{expected an integer for type i32, found 1.5}}
  %c = stablehlo.constant dense<1.5> : tensor<i32>
  return
}

// -----

func.func @nan_by_name() {
  // expected-error@+1 {{found 'nan'; write a float with a point}}
  %c = stablehlo.constant dense<nan> : tensor<f32>
  return
}

// -----

func.func @out_of_range() {
  // expected-error@+2 {{256 is out of range for ui8}}
  %c = stablehlo.constant dense<[255,
    256]> : tensor<2xui8>
  return
}

// -----

func.func @short_hex() {
  // expected-error@+1 {{this literal has 2 bytes, but tensor<4xf32> has 16}}
  %c = stablehlo.constant dense<"0x0000"> : tensor<4xf32>
  return
}

// -----

func.func @odd_hex() {
  // expected-error@+1 {{expected pairs of hexadecimal digits}}
  %c = stablehlo.constant dense<"0x000"> : tensor<4xf32>
  return
}

// -----

func.func @elided() {
  // expected-error@+1 {{the file holds no data for resource '__elided__'}}
  %c = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>
  return
}

// -----

func.func @elided_in_2021() {
  // expected-error@+1 {{the data of this constant was left out}}
  %c = stablehlo.constant opaque<"elided_large_const", "0xDEADBEEF"> : tensor<4xf32>
  return
}

// -----

func.func @no_such_block() {
  // expected-error@+1 {{there is no block '^nowhere' to branch to}}
  cf.br ^nowhere
}

// -----

func.func @not_on_every_path(%p: i1) -> tensor<i32> {
  cf.cond_br %p, ^define, ^use
^define:
  %c = stablehlo.constant dense<1> : tensor<i32>
  cf.br ^use
^use:
  // expected-error@+1 {{this block uses a value of '^define', but can be reached without passing through it}}
  return %c : tensor<i32>
}

// -----

flow.variable @total mutable dense<0> : tensor<i32>
func @store_beside_a_call(%x: tensor<i32>) {
  // expected-error@+1 {{a variable cannot be stored to in a region, or in a module with calls}}
  flow.variable.store %x, @total : tensor<i32>
  call @load() : () -> ()
  return
}
func @load() {
  %total = flow.variable.load @total : tensor<i32>
  return
}

// -----

// expected-error@+1 {{@elsewhere needs a body}}
func.func private @elsewhere(tensor<f32>) -> tensor<f32>

// -----

func.func @too_few_elements(%x: f32) {
  // expected-error@+1 {{takes one scalar for each element of tensor<2xf32>}}
  %pair = tensor.from_elements %x : tensor<2xf32>
  return
}

// -----

// expected-error@+1 {{a variable needs a literal as its initial value}}
util.global private @unset : tensor<f32>
