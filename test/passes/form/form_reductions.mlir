// RUN: hloreduce-opt %s --form-reductions --verify-diagnostics | filecheck %s

// CHECK-LABEL: @narrow_sum
// CHECK-SAME:    (%[[X:.*]]: tensor<4x8xf16>, %[[INIT:.*]]: tensor<f16>)
// CHECK:         hloreduce.reduction sizes = [4, 8], dimensions = [1]
// CHECK-NEXT:    order = any, identity = [dense<-0.000000e+00> : tensor<f32>]
// CHECK:         hloreduce.load %[[X]], offset = 0, strides = [8, 1]
// CHECK:         finish(%[[STATE:.*]]: tensor<f32>)
// CHECK-NEXT:    hloreduce.load %[[INIT]]
// CHECK-NEXT:    %[[WIDE:.*]] = stablehlo.convert
// CHECK-NEXT:    %[[SUM:.*]] = stablehlo.add %[[WIDE]], %[[STATE]]
// CHECK-NEXT:    stablehlo.convert %[[SUM]] : (tensor<f32>) -> tensor<f16>
func.func @narrow_sum(%x: tensor<4x8xf16>, %init: tensor<f16>) -> tensor<4xf16> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1] : (tensor<4x8xf16>, tensor<f16>) -> tensor<4xf16>
  return %r : tensor<4xf16>
}

// A maximum spelt with compare and select has its laws proved, and a selection is not widened.
// CHECK-LABEL: @proved_by_order_types
// CHECK:         order = any, identity = [dense<-128> : tensor<i8>]
func.func @proved_by_order_types(%x: tensor<8xi8>, %init: tensor<i8>) -> tensor<i8> {
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<8xi8>, tensor<i8>) -> tensor<i8>
    reducer(%a: tensor<i8>, %b: tensor<i8>) {
      %less = stablehlo.compare LT, %a, %b : (tensor<i8>, tensor<i8>) -> tensor<i1>
      %larger = stablehlo.select %less, %b, %a : tensor<i1>, tensor<i8>
      stablehlo.return %larger : tensor<i8>
    }
  return %r : tensor<i8>
}

// CHECK-LABEL: @no_identity
// CHECK:         order = kept, identity = [dense<0> : tensor<i32>, dense<false> : tensor<i1>]
func.func @no_identity(%x: tensor<8xi32>, %init: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<8xi32>, tensor<i32>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      stablehlo.return %b : tensor<i32>
    }
  return %r : tensor<i32>
}

// CHECK-LABEL: @broken
// CHECK:         order = fold
func.func @broken(%x: tensor<8xi32>, %init: tensor<i32>) -> tensor<i32> {
  // expected-warning@+1 {{the body is not associative, so it runs as a left fold: for a = }}
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<8xi32>, tensor<i32>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      %difference = stablehlo.subtract %a, %b : tensor<i32>
      stablehlo.return %difference : tensor<i32>
    }
  return %r : tensor<i32>
}

// The index comes first here, and the body keeps the left one on a tie only because the iota rises.
// CHECK-LABEL: @argmin
// CHECK:         order = any, identity = [dense<2147483647> : tensor<i32>, dense<9223372036854775807> : tensor<i64>]
// CHECK:         hloreduce.index offset = 0, strides = [1, 0] : tensor<i64>
func.func @argmin(%x: tensor<8x3xi32>, %i0: tensor<i64>, %x0: tensor<i32>) -> tensor<3xi64> {
  %i = stablehlo.iota dim = 0 : tensor<8x3xi64>
  %r:2 = stablehlo.reduce(%i init: %i0), (%x init: %x0) across dimensions = [0]
      : (tensor<8x3xi64>, tensor<8x3xi32>, tensor<i64>, tensor<i32>) -> (tensor<3xi64>, tensor<3xi32>)
    reducer(%m: tensor<i64>, %n: tensor<i64>) (%a: tensor<i32>, %b: tensor<i32>) {
      %keep = stablehlo.compare LE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %index = stablehlo.select %keep, %m, %n : tensor<i1>, tensor<i64>
      %value = stablehlo.minimum %a, %b : tensor<i32>
      stablehlo.return %index, %value : tensor<i64>, tensor<i32>
    }
  return %r#0 : tensor<3xi64>
}

// CHECK-LABEL: @negative_argmin_whose_iota_stands_still
// CHECK:         order = kept
func.func @negative_argmin_whose_iota_stands_still(%x: tensor<8x3xi32>, %i0: tensor<i64>, %x0: tensor<i32>) -> tensor<3xi64> {
  %i = stablehlo.iota dim = 1 : tensor<8x3xi64>
  %r:2 = stablehlo.reduce(%i init: %i0), (%x init: %x0) across dimensions = [0]
      : (tensor<8x3xi64>, tensor<8x3xi32>, tensor<i64>, tensor<i32>) -> (tensor<3xi64>, tensor<3xi32>)
    reducer(%m: tensor<i64>, %n: tensor<i64>) (%a: tensor<i32>, %b: tensor<i32>) {
      %keep = stablehlo.compare LE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %index = stablehlo.select %keep, %m, %n : tensor<i1>, tensor<i64>
      %value = stablehlo.minimum %a, %b : tensor<i32>
      stablehlo.return %index, %value : tensor<i64>, tensor<i32>
    }
  return %r#0 : tensor<3xi64>
}

// CHECK-LABEL: @combines_nothing
// CHECK-NOT:     reduc
// CHECK:         return
func.func @combines_nothing(%x: tensor<4x1xi32>) -> tensor<4xi32> {
  %init = stablehlo.constant dense<1> : tensor<i32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.multiply across dimensions = [1] : (tensor<4x1xi32>, tensor<i32>) -> tensor<4xi32>
  return %r : tensor<4xi32>
}

// CHECK-LABEL: @window
// CHECK:         %[[PADDED:.*]] = {{"?}}stablehlo.pad
// CHECK:         hloreduce.reduction sizes = [4, 3], dimensions = [1]
// CHECK:         hloreduce.load %[[PADDED]], offset = 0, strides = [2, 1] : tensor<9xf32>
func.func @window(%x: tensor<8xf32>, %init: tensor<f32>) -> tensor<4xf32> {
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %larger = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %larger : tensor<f32>
  }) {window_dimensions = array<i64: 3>, window_strides = array<i64: 2>, padding = dense<[[0, 1]]> : tensor<1x2xi64>}
      : (tensor<8xf32>, tensor<f32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @negative_dynamic
// CHECK-NEXT:    stablehlo.reduce
func.func @negative_dynamic(%x: tensor<?xf32>, %init: tensor<f32>) -> tensor<f32> {
  // expected-warning@+1 {{this reduction has a dynamic shape; it is left as it is}}
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
