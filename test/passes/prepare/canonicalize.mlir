// RUN: hloreduce-opt %s --canonicalize | filecheck %s

// CHECK-LABEL: @shares_and_prunes
// CHECK-SAME:    (%[[X:.*]]: tensor<4xf32>)
// CHECK-NEXT:    %[[SQUARE:.*]] = stablehlo.multiply %[[X]], %[[X]]
// CHECK-NEXT:    return %[[SQUARE]], %[[SQUARE]]
func.func @shares_and_prunes(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %same = stablehlo.reshape %x : (tensor<4xf32>) -> tensor<4xf32>
  %a = chlo.square %same : tensor<4xf32> -> tensor<4xf32>
  %b = stablehlo.multiply %x, %x : tensor<4xf32>
  %dead = stablehlo.negate %b : tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @folds
// CHECK-NEXT:    %[[C:.*]] = stablehlo.constant dense<[4, -128]> : tensor<2xi8>
// CHECK-NEXT:    return %[[C]]
func.func @folds(%x: tensor<2xi8>) -> tensor<2xi8> {
  %a = stablehlo.constant dense<[3, 127]> : tensor<2xi8>
  %one = stablehlo.constant dense<1> : tensor<2xi8>
  %sum = stablehlo.add %a, %one : tensor<2xi8>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %r = stablehlo.select %yes, %sum, %x : tensor<i1>, tensor<2xi8>
  return %r : tensor<2xi8>
}

// CHECK-LABEL: @negative_barrier_check_and_transpose
// CHECK:         stablehlo.optimization_barrier
// CHECK-NEXT:    stablehlo.negate
// CHECK-NEXT:    stablehlo.transpose
// CHECK-NEXT:    stablehlo.custom_call @check.expect_eq
func.func @negative_barrier_check_and_transpose() {
  %x = util.unfoldable_constant dense<1> : tensor<2x2xi32>
  %y = stablehlo.negate %x : tensor<2x2xi32>
  %z = stablehlo.transpose %y, dims = [1, 0] : (tensor<2x2xi32>) -> tensor<2x2xi32>
  check.expect_eq %y, %z : tensor<2x2xi32>
  return
}

// CHECK-LABEL:   @negative_across_a_region
// CHECK-COUNT-2:   stablehlo.constant dense<1>
func.func @negative_across_a_region(%x: tensor<4xi32>) -> tensor<i32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r = stablehlo.reduce(%x init: %one) across dimensions = [0] : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      %own = stablehlo.constant dense<1> : tensor<i32>
      %sum = stablehlo.add %a, %own : tensor<i32>
      stablehlo.return %sum : tensor<i32>
    }
  return %r : tensor<i32>
}

// CHECK-LABEL: @dot_is_a_dot_general
// CHECK-NEXT:    stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [HIGH, HIGH]
func.func @dot_is_a_dot_general(%w: tensor<5x3xf32>, %x: tensor<3xf32>) -> tensor<5xf32> {
  %r = stablehlo.dot %w, %x, precision = [HIGH, HIGH] : (tensor<5x3xf32>, tensor<3xf32>) -> tensor<5xf32>
  return %r : tensor<5xf32>
}
