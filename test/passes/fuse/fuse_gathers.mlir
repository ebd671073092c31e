// RUN: hloreduce-opt %s --form-reductions --fuse-gathers | FileCheck %s

// CHECK-LABEL: @long_rows
// CHECK-NOT:     stablehlo.gather
// CHECK:         %[[ROW:.*]] = hloreduce.load %arg1, offset = 0, strides = [1, 0]
// CHECK:         "hloreduce.lookup"(%arg0, %[[ROW]], {{.*}}last = 49 : i64, step = 32 : i64
func.func @long_rows(%table: tensor<50x32xf32>, %rows: tensor<900xi32>, %init: tensor<f32>) -> tensor<900xf32> {
  %x = "stablehlo.gather"(%table, %rows) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 32>} : (tensor<50x32xf32>, tensor<900xi32>) -> tensor<900x32xf32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1] : (tensor<900x32xf32>, tensor<f32>) -> tensor<900xf32>
  return %r : tensor<900xf32>
}

// A row that fills no vector would be fetched lane by lane.
// CHECK-LABEL: @negative_short_rows
// CHECK:         %[[ROWS:.*]] = "stablehlo.gather"
// CHECK:         hloreduce.load %[[ROWS]],
func.func @negative_short_rows(%table: tensor<50x4xf32>, %rows: tensor<900xi32>, %init: tensor<f32>) -> tensor<900xf32> {
  %x = "stablehlo.gather"(%table, %rows) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 4>} : (tensor<50x4xf32>, tensor<900xi32>) -> tensor<900x4xf32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1] : (tensor<900x4xf32>, tensor<f32>) -> tensor<900xf32>
  return %r : tensor<900xf32>
}
