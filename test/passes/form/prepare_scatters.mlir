// RUN: hloreduce-opt %s --prepare-scatters | filecheck %s
// RUN: hloreduce-run %s
// RUN: hloreduce-run %s --backend=xla
// RUN: hloreduce-run %s --backend=reference

// CHECK-LABEL: @wider_body
// CHECK:         stablehlo.convert {{.*}} -> tensor<1xi32>
// CHECK:         stablehlo.convert {{.*}} -> tensor<4xi32>
// CHECK:         "stablehlo.scatter"
func.func @wider_body() {
  %x = stablehlo.constant dense<0> : tensor<1xi8>
  %at = stablehlo.constant dense<0> : tensor<4xi32>
  %v = stablehlo.constant dense<100> : tensor<4xi8>
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<1xi8>, tensor<4xi32>, tensor<4xi8>) -> tensor<1xi32>
  check.expect_eq_const %sum, dense<400> : tensor<1xi32>
  return
}

// CHECK-LABEL: @wider_pooling_body
// CHECK:         "stablehlo.select_and_scatter"
// CHECK:         (tensor<4xf32>, tensor<2xf32>, tensor<f32>) -> tensor<4xf32>
func.func @wider_pooling_body() {
  %x = stablehlo.constant dense<[0.0, 9.0, 0.0, 0.0]> : tensor<4xbf16>
  %source = stablehlo.constant dense<[256.0, 1.0]> : tensor<2xbf16>
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %sum = "stablehlo.select_and_scatter"(%x, %source, %zero) ({
  ^bb0(%a: tensor<bf16>, %b: tensor<bf16>):
    %c = stablehlo.compare GE, %a, %b : (tensor<bf16>, tensor<bf16>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 3>} : (tensor<4xbf16>, tensor<2xbf16>, tensor<bf16>) -> tensor<4xf32>
  check.expect_eq_const %sum, dense<[0.0, 257.0, 0.0, 0.0]> : tensor<4xf32>
  return
}

// CHECK-LABEL: @two_results
// CHECK:         "stablehlo.scatter"
// CHECK:         stablehlo.negate
// CHECK:         "stablehlo.scatter"
// CHECK-NOT:     stablehlo.subtract
func.func @two_results() {
  %zeros = stablehlo.constant dense<0.0> : tensor<2xbf16>
  %at = stablehlo.constant dense<1> : tensor<1000xi32>
  %ones = stablehlo.constant dense<1.0> : tensor<1000xbf16>
  %sums:2 = "stablehlo.scatter"(%zeros, %zeros, %at, %ones, %ones) ({
  ^bb0(%a: tensor<bf16>, %b: tensor<bf16>, %c: tensor<bf16>, %d: tensor<bf16>):
    %up = stablehlo.add %a, %c : tensor<bf16>
    %down = stablehlo.subtract %b, %d : tensor<bf16>
    stablehlo.return %up, %down : tensor<bf16>, tensor<bf16>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<2xbf16>, tensor<2xbf16>, tensor<1000xi32>, tensor<1000xbf16>, tensor<1000xbf16>) -> (tensor<2xbf16>, tensor<2xbf16>)
  check.expect_eq_const %sums#0, dense<[0.0, 1000.0]> : tensor<2xbf16>
  check.expect_eq_const %sums#1, dense<[0.0, -1000.0]> : tensor<2xbf16>
  return
}

// XLA alone would keep both results in the one buffer of zeros.
// CHECK-LABEL: @negative_coupled_results
// CHECK:         "stablehlo.scatter"
// CHECK-NOT:     "stablehlo.scatter"
func.func @negative_coupled_results() {
  %zeros = stablehlo.constant dense<0.0> : tensor<4xf32>
  %at = stablehlo.constant dense<[1, 3, 4]> : tensor<3xi32>
  %keys = stablehlo.constant dense<[3.0, 4.0, 5.0]> : tensor<3xf32>
  %values = stablehlo.constant dense<[30.0, 40.0, 50.0]> : tensor<3xf32>
  %best:2 = "stablehlo.scatter"(%zeros, %zeros, %at, %keys, %values) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
    %stays = stablehlo.compare GT, %a, %c : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %key = stablehlo.select %stays, %a, %c : tensor<i1>, tensor<f32>
    %value = stablehlo.select %stays, %b, %d : tensor<i1>, tensor<f32>
    stablehlo.return %key, %value : tensor<f32>, tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<4xf32>, tensor<4xf32>, tensor<3xi32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  check.expect_eq_const %best#0, dense<[0.0, 3.0, 0.0, 4.0]> : tensor<4xf32>
  check.expect_eq_const %best#1, dense<[0.0, 30.0, 0.0, 40.0]> : tensor<4xf32>
  return
}

// XLA alone would apply only the last update.
// CHECK-LABEL: @negative_empty_index_vectors
// CHECK:         (tensor<1xi32>, tensor<4x0xi32>, tensor<4xi32>) -> tensor<1xi32>
func.func @negative_empty_index_vectors() {
  %x = stablehlo.constant dense<100> : tensor<1xi32>
  %at = stablehlo.constant dense<> : tensor<4x0xi32>
  %v = stablehlo.constant dense<[2, 3, 4, 5]> : tensor<4xi32>
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], index_vector_dim = 1>}
    : (tensor<1xi32>, tensor<4x0xi32>, tensor<4xi32>) -> tensor<1xi32>
  check.expect_eq_const %sum, dense<114> : tensor<1xi32>
  return
}
