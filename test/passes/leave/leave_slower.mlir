// RUN: hloreduce-opt %s --split-input-file --leave-slower | filecheck %s
// RUN: hloreduce-opt %s --split-input-file --emit=schedule | filecheck %s --check-prefix=EMIT
// RUN: hloreduce-opt %s --split-input-file --form-reductions --emit=schedule | filecheck %s --check-prefix=EMIT

// CHECK-LABEL: @few_updates
// CHECK:         hloreduce.xla = "it has few updates, which XLA makes in place"
// EMIT:        xla: it has few updates
func.func @few_updates(%x: tensor<1000xi32>, %at: tensor<3xi32>, %v: tensor<3xi32>) -> tensor<1000xi32> {
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<1000xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<1000xi32>
  return %sum : tensor<1000xi32>
}

// -----

// A loop with a foreign op in it is not taken whole.
// CHECK-LABEL: @small_loop
// CHECK:         hloreduce.xla = "a kernel would stop XLA compiling this small loop as a whole"
// EMIT:        xla: a kernel would stop XLA compiling this small loop
func.func @small_loop(%x: tensor<4xi32>) -> tensor<4xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r = stablehlo.while(%y = %x) : tensor<4xi32>
  cond {
    %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
    %more = stablehlo.compare GT, %sum, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %shape = stablehlo.constant dense<4> : tensor<1xi32>
    %same = "stablehlo.dynamic_reshape"(%y, %shape) : (tensor<4xi32>, tensor<1xi32>) -> tensor<4xi32>
    %twice = stablehlo.add %same, %y : tensor<4xi32>
    stablehlo.return %twice : tensor<4xi32>
  }
  return %r : tensor<4xi32>
}

// -----

// A kernel can do all float arithmetic of this file, and so keeps the subnormals that XLA would flush.
// CHECK-LABEL: @negative_keeps_subnormals
// CHECK-NOT:     hloreduce.xla
// EMIT:        kernel: segments
func.func @negative_keeps_subnormals(%x: tensor<1000xf32>, %at: tensor<3xi32>, %v: tensor<3xf32>) -> tensor<1000xf32> {
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<1000xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<1000xf32>
  return %sum : tensor<1000xf32>
}
