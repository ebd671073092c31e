// RUN: hloreduce-opt %s --form-reductions --fuse-reductions --fuse-users | hloreduce-opt | filecheck %s
// RUN: hloreduce-opt %s --form-reductions --fuse-reductions --fuse-users --mlir-print-op-generic | hloreduce-opt | filecheck %s

// CHECK-LABEL: @shares
// CHECK-NEXT:    %[[R:.*]] = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4x8xf32>)
// CHECK:         emit(%[[SUM:.*]]: tensor<f32>)
// CHECK:         stablehlo.divide %{{.*}}, %[[SUM]]
// CHECK:         return %[[R]]
func.func @shares(%x: tensor<4x8xf32>, %zero: tensor<f32>) -> tensor<4x8xf32> {
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  %spread = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<4xf32>) -> tensor<4x8xf32>
  %shares = stablehlo.divide %x, %spread : tensor<4x8xf32>
  return %shares : tensor<4x8xf32>
}

// XLA would have an exponential of its own for the corner, so that gets a loop with no stage.
// CHECK-LABEL: @another_user_of_a_rounded_value
// CHECK-NOT:     stablehlo.exponential {{.*}} tensor<4x8xf32>
// CHECK:         hloreduce.reduction sizes = [2, 2], dimensions = [] -> (tensor<2x2xf32>)
// CHECK-NEXT:    emit()
func.func @another_user_of_a_rounded_value(%x: tensor<4x8xf32>, %zero: tensor<f32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
  %powers = stablehlo.exponential %x : tensor<4x8xf32>
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  %corner = stablehlo.slice %powers [0:2, 0:2] : (tensor<4x8xf32>) -> tensor<2x2xf32>
  return %sum, %corner : tensor<4xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @negative_value_that_does_not_round
// CHECK-NOT:     emit
// CHECK:         stablehlo.slice
func.func @negative_value_that_does_not_round(%x: tensor<4x8xf32>, %zero: tensor<f32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
  %sizes = stablehlo.abs %x : tensor<4x8xf32>
  %sum = stablehlo.reduce(%sizes init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf32>, tensor<f32>) -> tensor<4xf32>
  %corner = stablehlo.slice %sizes [0:2, 0:2] : (tensor<4x8xf32>) -> tensor<2x2xf32>
  return %sum, %corner : tensor<4xf32>, tensor<2x2xf32>
}
