// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @captures(%x: tensor<4xf32>) {
  // expected-error@+1 {{uses a value from outside}}
  %r = "hloreduce.program"(%x) ({
  ^bb0(%a: tensor<4xf32>):
    stablehlo.return %x : tensor<4xf32>
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @other_argument(%x: tensor<4xf32>) {
  // expected-error@+1 {{the program}}
  %r = "hloreduce.program"(%x) ({
  ^bb0(%a: tensor<2xf32>):
    stablehlo.return %a : tensor<2xf32>
  }) : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @other_result(%x: tensor<4xf32>) {
  // expected-error@+1 {{the program}}
  %r = "hloreduce.program"(%x) ({
  ^bb0(%a: tensor<4xf32>):
    stablehlo.return %a : tensor<4xf32>
  }) : (tensor<4xf32>) -> tensor<4xi32>
  return
}

// -----

func.func @dynamic(%x: tensor<?xf32>) {
  // expected-error@+1 {{tensors of static shape}}
  %r = "hloreduce.program"(%x) ({
  ^bb0(%a: tensor<?xf32>):
    stablehlo.return %a : tensor<?xf32>
  }) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @foreign(%x: tensor<4xf32>) {
  %r = "hloreduce.program"(%x) ({
  ^bb0(%a: tensor<4xf32>):
    // expected-error@+1 {{cannot hold this 'stablehlo.reduce_precision'}}
    %p = "stablehlo.reduce_precision"(%a) {exponent_bits = 8 : i32, mantissa_bits = 7 : i32} : (tensor<4xf32>) -> tensor<4xf32>
    stablehlo.return %a : tensor<4xf32>
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}
