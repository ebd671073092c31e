// RUN: hloreduce-opt %s --check-reductions --verify-diagnostics > %t
// RUN: hloreduce-opt %s | diff - %t

func.func @not_associative(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<f32> {
  // expected-warning@+1 {{the body is not associative, so its result depends on the order: for a = }}
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
      %difference = stablehlo.subtract %a, %b : tensor<f32>
      stablehlo.return %difference : tensor<f32>
    }
  return %r : tensor<f32>
}

func.func @inits(%x: tensor<8xf32>, %unknown: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  %zero = util.unfoldable_constant dense<0.0> : tensor<f32>
  // expected-warning@+1 {{the init 10 is not an identity of the body: it turns 1 into 11}}
  %a = stablehlo.reduce(%x init: %ten) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  // expected-warning@+1 {{the init 0 is not an identity of the body: it turns -1 into 0}}
  %b = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  // expected-warning@+1 {{the init is not a constant, so it may not be an identity}}
  %c = stablehlo.reduce(%x init: %unknown) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %a, %b, %c : tensor<f32>, tensor<f32>, tensor<f32>
}

func.func @too_narrow(%x: tensor<300xbf16>, %codes: tensor<300xui8>) -> (tensor<bf16>, tensor<ui8>) {
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %none = stablehlo.constant dense<0> : tensor<ui8>
  // expected-warning@+1 {{the bf16 accumulator is too narrow for 300 elements: added in a row, a sum of ones stops growing at 256}}
  %a = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<300xbf16>, tensor<bf16>) -> tensor<bf16>
  // expected-warning@+1 {{the ui8 accumulator is too narrow for 300 elements: a sum of ones wraps after 255}}
  %b = stablehlo.reduce(%codes init: %none) applies stablehlo.add across dimensions = [0] : (tensor<300xui8>, tensor<ui8>) -> tensor<ui8>
  return %a, %b : tensor<bf16>, tensor<ui8>
}

func.func @quantized(%x: tensor<8x!quant.uniform<i8:f32, 0.5>>, %init: tensor<!quant.uniform<i8:f32, 0.5>>) {
  // expected-warning@+1 {{a quantized body may round and saturate at every step}}
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<8x!quant.uniform<i8:f32, 0.5>>, tensor<!quant.uniform<i8:f32, 0.5>>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}

// The init is an identity, though it comes through a call and a barrier.
func.func @negative_portable(%x: tensor<32xbf16>) -> tensor<bf16> {
  %zero = util.unfoldable_constant dense<0.0> : tensor<bf16>
  %r = func.call @sum(%x, %zero) : (tensor<32xbf16>, tensor<bf16>) -> tensor<bf16>
  return %r : tensor<bf16>
}

func.func private @sum(%x: tensor<32xbf16>, %init: tensor<bf16>) -> tensor<bf16> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<32xbf16>, tensor<bf16>) -> tensor<bf16>
  return %r : tensor<bf16>
}

func.func @drifting_sum(%long: tensor<2000xf16>, %short: tensor<256xf16>) -> (tensor<f16>, tensor<f16>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  // expected-warning@+1 {{the f16 accumulator is too narrow for 2000 elements: added in a row, like numbers can be off by up to 48%}}
  %a = stablehlo.reduce(%long init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2000xf16>, tensor<f16>) -> tensor<f16>
  %b = stablehlo.reduce(%short init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<256xf16>, tensor<f16>) -> tensor<f16>
  return %a, %b : tensor<f16>, tensor<f16>
}
