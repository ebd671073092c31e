// RUN: hloreduce-opt %s --form-segments --fuse-producers --fuse-gathers | hloreduce-opt | filecheck %s
// RUN: hloreduce-opt %s --form-segments --fuse-producers --fuse-gathers --lower-to-xla | filecheck %s --check-prefix=XLA

// CHECK-LABEL: @messages
// CHECK-NOT:     stablehlo.gather
// CHECK:         "hloreduce.segments"(%arg0)
// CHECK:           %[[ROW:.*]] = "hloreduce.lookup"(%arg0, {{.*}}last = 49 : i64, step = 32 : i64
// CHECK:           stablehlo.tanh %[[ROW]]
// CHECK:           stablehlo.add {{.*}} : tensor<f64>
// CHECK:         sizes = array<i64: 1, 900, 32>
// XLA-LABEL:   @messages
// XLA:           "stablehlo.scatter"
// XLA:           -> tensor<1x50x32xf64>
func.func @messages(%x: tensor<50x32xf32>, %from: tensor<900xi32>, %to: tensor<900xi32>) -> tensor<50x32xf32> {
  %rows = "stablehlo.gather"(%x, %from) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 32>} : (tensor<50x32xf32>, tensor<900xi32>) -> tensor<900x32xf32>
  %messages = stablehlo.tanh %rows : tensor<900x32xf32>
  %sum = "stablehlo.scatter"(%x, %to, %messages) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<50x32xf32>, tensor<900xi32>, tensor<900x32xf32>) -> tensor<50x32xf32>
  return %sum : tensor<50x32xf32>
}

// CHECK-LABEL: @negative_left_to_xla
// CHECK:         "stablehlo.scatter"
// CHECK:         hloreduce.xla = "it has few updates, which XLA makes in place"
func.func @negative_left_to_xla(%x: tensor<100000xf32>, %at: tensor<3xi32>, %v: tensor<3xf32>) -> tensor<100000xf32> {
  %sum = "stablehlo.scatter"(%x, %at, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>,
      hloreduce.xla = "it has few updates, which XLA makes in place"}
    : (tensor<100000xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<100000xf32>
  return %sum : tensor<100000xf32>
}
