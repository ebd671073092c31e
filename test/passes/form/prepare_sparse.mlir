// RUN: hloreduce-opt %s --prepare-sparse | FileCheck %s

// CHECK-LABEL: @compressed_rows
// CHECK-NOT:     custom_call
// CHECK:         stablehlo.reduce_window
// CHECK:         "stablehlo.gather"(%arg3, %arg2)
// CHECK:         stablehlo.multiply
// CHECK:         stablehlo.scatter
func.func @compressed_rows(%values: tensor<5000xf32>, %starts: tensor<101xi32>, %columns: tensor<5000xi32>, %x: tensor<70xf32>) -> tensor<100xf32> {
  %r = stablehlo.custom_call @cpu_csr_sparse_dense_ffi(%values, %starts, %columns, %x) : (tensor<5000xf32>, tensor<101xi32>, tensor<5000xi32>, tensor<70xf32>) -> tensor<100xf32>
  return %r : tensor<100xf32>
}

// The gather clamps its 7 to the last column.
// CHECK-LABEL: @coordinates
// CHECK:         %[[ROWS:.*]] = stablehlo.slice %arg1 [0:50, 1:2]
// CHECK:         %[[TERMS:.*]] = stablehlo.multiply %arg2, %arg2
// CHECK:         "stablehlo.scatter"(%arg0, %[[ROWS]], %[[TERMS]])
func.func @coordinates(%x: tensor<9xf32>, %places: tensor<50x2xi32>, %values: tensor<50xf32>) -> tensor<9xf32> {
  %order = stablehlo.constant dense<[7, 0]> : tensor<2xi32>
  %swapped = "stablehlo.gather"(%places, %order) {
    dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 50, 1>} : (tensor<50x2xi32>, tensor<2xi32>) -> tensor<50x2xi32>
  %rows = stablehlo.slice %swapped [0:50, 0:1] : (tensor<50x2xi32>) -> tensor<50x1xi32>
  %terms = stablehlo.dot_general %values, %values, batching_dims = [0] x [0], contracting_dims = [] x [] : (tensor<50xf32>, tensor<50xf32>) -> tensor<50xf32>
  %r = "stablehlo.scatter"(%x, %rows, %terms) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<9xf32>, tensor<50x1xi32>, tensor<50xf32>) -> tensor<9xf32>
  return %r : tensor<9xf32>
}

// CHECK-LABEL: @negative_few_entries
// CHECK:         custom_call @cpu_csr_sparse_dense_ffi
func.func @negative_few_entries(%values: tensor<50xf32>, %starts: tensor<11xi32>, %columns: tensor<50xi32>, %x: tensor<7xf32>) -> tensor<10xf32> {
  %r = stablehlo.custom_call @cpu_csr_sparse_dense_ffi(%values, %starts, %columns, %x) : (tensor<50xf32>, tensor<11xi32>, tensor<50xi32>, tensor<7xf32>) -> tensor<10xf32>
  return %r : tensor<10xf32>
}

// CHECK-LABEL: @negative_not_a_matrix
// CHECK:         %[[GATHERED:.*]] = "stablehlo.gather"
// CHECK:         stablehlo.slice %[[GATHERED]]
func.func @negative_not_a_matrix(%places: tensor<50x2x3xi32>) -> tensor<50x1xi32> {
  %order = stablehlo.constant dense<[1, 0]> : tensor<2xi32>
  %swapped = "stablehlo.gather"(%places, %order) {
    dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1, 2], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 50, 1, 1>} : (tensor<50x2x3xi32>, tensor<2xi32>) -> tensor<50x2xi32>
  %rows = stablehlo.slice %swapped [0:50, 0:1] : (tensor<50x2xi32>) -> tensor<50x1xi32>
  return %rows : tensor<50x1xi32>
}
