// RUN: hloreduce-run %s --exact --all-digits | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --exact --all-digits --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --exact --all-digits --backend=reference | FileCheck --match-full-lines %s

// CHECK-LABEL: EXEC @a_sum_beside_a_maximum
// CHECK: 2xf32=3 16777218
// CHECK: 2xf32=1E+30 16777216
func.func @a_sum_beside_a_maximum() -> (tensor<2xf32>, tensor<2xf32>) {
  %x = util.unfoldable_constant dense<[[1.0e30, 3.0, -1.0e30], [16777216.0, 1.0, 1.0e-30]]> : tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r:2 = stablehlo.reduce(%x init: %zero), (%x init: %zero) across dimensions = [1]
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> (tensor<2xf32>, tensor<2xf32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<f32>, %d: tensor<f32>) {
      %sum = stablehlo.add %b, %a : tensor<f32>
      %largest = stablehlo.maximum %c, %d : tensor<f32>
      stablehlo.return %sum, %largest : tensor<f32>, tensor<f32>
    }
  return %r#0, %r#1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: EXEC @a_constant_input
// CHECK: f32=1
func.func @a_constant_input() -> tensor<f32> {
  %x = stablehlo.constant dense<[3.0e38, 3.0e38, 1.0, -3.0e38]> : tensor<4xf32>
  %init = stablehlo.constant dense<-3.0e38> : tensor<f32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// All three windows choose the 9.
// CHECK-LABEL: EXEC @gradient_of_max_pooling
// CHECK: 3xf32=0 1 0
func.func @gradient_of_max_pooling() -> tensor<3xf32> {
  %x = util.unfoldable_constant dense<[0.0, 9.0, 0.0]> : tensor<3xf32>
  %source = util.unfoldable_constant dense<[1.0e30, 1.0, -1.0e30]> : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.select_and_scatter"(%x, %source, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 3>, padding = dense<1> : tensor<1x2xi64>}
    : (tensor<3xf32>, tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// The init is 1e30.
// CHECK-LABEL: EXEC @scan_from_the_end
// CHECK: 3xf32=3 1 1E+30
// CHECK: f32=3
func.func @scan_from_the_end() -> (tensor<3xf32>, tensor<f32>) {
  %x = util.unfoldable_constant dense<[2.0, -1.0e30, 1.0]> : tensor<3xf32>
  %init = util.unfoldable_constant dense<1.0e30> : tensor<f32>
  %r:2 = "chlo.scan"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c, %c : tensor<f32>, tensor<f32>
  }) {dimension = 0 : i64, is_associative = true, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}
    : (tensor<3xf32>, tensor<f32>) -> (tensor<3xf32>, tensor<f32>)
  return %r#0, %r#1 : tensor<3xf32>, tensor<f32>
}
