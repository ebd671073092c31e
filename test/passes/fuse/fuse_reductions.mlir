// RUN: hloreduce-opt %s --form-reductions --fuse-reductions | filecheck %s

// The flat axis is split, so that the transpose is still a view.
// CHECK-LABEL: @producers_and_consumers
// CHECK-SAME:    (%[[X:.*]]: tensor<4x6xf32>,
// CHECK-NEXT:    %[[R:.*]] = hloreduce.reduction sizes = [3, 4], dimensions = [0, 1]
// CHECK:         hloreduce.load %[[X]], offset = 1, strides = [2, 6]
// CHECK-NEXT:    stablehlo.abs
// CHECK:         finish
// CHECK:         stablehlo.sqrt
// CHECK:         return %[[R]]
func.func @producers_and_consumers(%x: tensor<4x6xf32>, %init: tensor<f32>) -> tensor<f32> {
  %odd = stablehlo.slice %x [0:4, 1:6:2] : (tensor<4x6xf32>) -> tensor<4x3xf32>
  %turned = stablehlo.transpose %odd, dims = [1, 0] : (tensor<4x3xf32>) -> tensor<3x4xf32>
  %flat = stablehlo.reshape %turned : (tensor<3x4xf32>) -> tensor<12xf32>
  %size = stablehlo.abs %flat : tensor<12xf32>
  %sum = stablehlo.reduce(%size init: %init) applies stablehlo.add across dimensions = [0] : (tensor<12xf32>, tensor<f32>) -> tensor<f32>
  %root = stablehlo.sqrt %sum : tensor<f32>
  return %root : tensor<f32>
}

// The minimum and the maximum share a stage. The sum needs the maximum, and runs after it.
// CHECK-LABEL: @siblings_and_a_chain
// CHECK-NEXT:    hloreduce.reduction
// CHECK-NEXT:    stage order = any, identity = [dense<-2147483648> : tensor<i32>, dense<2147483647> : tensor<i32>]
// CHECK-NOT:     hloreduce.reduction
// CHECK:         stage order = any, identity = [dense<0> : tensor<i32>]
func.func @siblings_and_a_chain(%x: tensor<4x8xi32>, %init: tensor<i32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %max = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<4x8xi32>, tensor<i32>) -> tensor<4xi32>
  %min = stablehlo.reduce(%x init: %init) applies stablehlo.minimum across dimensions = [1] : (tensor<4x8xi32>, tensor<i32>) -> tensor<4xi32>
  %spread = stablehlo.broadcast_in_dim %max, dims = [0] : (tensor<4xi32>) -> tensor<4x8xi32>
  %gap = stablehlo.subtract %spread, %x : tensor<4x8xi32>
  %sum = stablehlo.reduce(%gap init: %init) applies stablehlo.add across dimensions = [1] : (tensor<4x8xi32>, tensor<i32>) -> tensor<4xi32>
  return %min, %sum : tensor<4xi32>, tensor<4xi32>
}

// Each row of the second reduction needs the maxima of all the rows.
// CHECK-LABEL:   @negative_chain_across_rows
// CHECK-COUNT-2:   hloreduce.reduction
func.func @negative_chain_across_rows(%x: tensor<4x4xi32>, %init: tensor<i32>) -> tensor<4xi32> {
  %max = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [1] : (tensor<4x4xi32>, tensor<i32>) -> tensor<4xi32>
  %spread = stablehlo.broadcast_in_dim %max, dims = [1] : (tensor<4xi32>) -> tensor<4x4xi32>
  %gap = stablehlo.subtract %spread, %x : tensor<4x4xi32>
  %sum = stablehlo.reduce(%gap init: %init) applies stablehlo.add across dimensions = [1] : (tensor<4x4xi32>, tensor<i32>) -> tensor<4xi32>
  return %sum : tensor<4xi32>
}

// CHECK-LABEL: @negative_producer_that_is_stored_anyway
// CHECK-NEXT:    %[[POWERS:.*]] = stablehlo.exponential
// CHECK:         hloreduce.load %[[POWERS]]
func.func @negative_producer_that_is_stored_anyway(%x: tensor<8xf32>, %init: tensor<f32>) -> (tensor<8xf32>, tensor<f32>) {
  %powers = stablehlo.exponential %x : tensor<8xf32>
  %sum = stablehlo.reduce(%powers init: %init) applies stablehlo.add across dimensions = [0] : (tensor<8xf32>, tensor<f32>) -> tensor<f32>
  return %powers, %sum : tensor<8xf32>, tensor<f32>
}
