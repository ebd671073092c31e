// RUN: hloreduce-opt %s --verify-diagnostics

func.func @undefined(%x: tensor<4xf32>) {
  // expected-error@+1 {{'%y' is not defined}}
  %r = stablehlo.add %x, %y : tensor<4xf32>
  return
}

func.func @foreign(%x: tensor<4xf32>) {
  // expected-error@+1 {{should be between [0, 1)}}
  %r = "stablehlo.reverse"(%x) {dimensions = array<i64: 2>} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func @owned(%x: tensor<4xf32>) {
  // expected-error@+1 {{[reshape_c2]}}
  %r = stablehlo.reshape %x : (tensor<4xf32>) -> tensor<3xf32>
  return
}

func.func @calls_one_that_fails(%x: tensor<4xf32>) {
  call @undefined(%x) : (tensor<4xf32>) -> ()
  return
}

func.func @foreign_again(%x: tensor<4xf32>) {
  // expected-error@+1 {{should be unique}}
  %r = "stablehlo.reverse"(%x) {dimensions = array<i64: 0, 0>} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

func.func @unknown(%x: tensor<4xf32>) {
  // expected-error@+1 {{unknown op 'stablehlo.abz'}}
  %r = "stablehlo.abz"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}
