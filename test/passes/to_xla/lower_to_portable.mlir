// RUN: hloreduce-opt %s --pass-pipeline=portable | filecheck %s
// RUN: hloreduce-opt %s --pass-pipeline=portable | filecheck %s --check-prefix=PLAIN
// RUN: hloreduce-opt %s --form-reductions --lower-to-portable -o %t.mlir
// RUN: hloreduce-run %s --against=%t.mlir --backend=reference

// PLAIN-NOT:   {{hloreduce\.|optimization_barrier|compare NE}}

// No `reduce` adds more than 256 terms, each has one op for its body, and the init comes once, at the end.
// CHECK-LABEL: @long_rows
// CHECK:         stablehlo.reshape %arg0 : (tensor<4x1024xf32>) -> tensor<4x4x256xf32>
// CHECK:         applies stablehlo.add across dimensions = [2]
// CHECK:         applies stablehlo.add across dimensions = [1]
// CHECK:         stablehlo.add
func.func @long_rows(%x: tensor<4x1024xf32>) -> tensor<4xf32> {
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %ten) applies stablehlo.add across dimensions = [1]
    : (tensor<4x1024xf32>, tensor<f32>) -> tensor<4xf32>
  return %sum : tensor<4xf32>
}

// A row is cut to whole vectors before it is widened, so that nothing stands between the conversion and the sum.
// CHECK-LABEL: @odd_rows
// CHECK:         %[[CUT:.*]] = stablehlo.slice %arg0 [0:8, 0:32]
// CHECK-NEXT:    %[[WIDE:.*]] = stablehlo.convert %[[CUT]]
// CHECK:         stablehlo.reduce(%[[WIDE]] init: {{.*}} (tensor<8x32xf32>, tensor<f32>)
func.func @odd_rows(%x: tensor<8x35xf16>) -> tensor<8xf16> {
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<8x35xf16>, tensor<f16>) -> tensor<8xf16>
  return %sum : tensor<8xf16>
}

// CHECK-LABEL: @argmax
// CHECK:         applies stablehlo.maximum across dimensions = [0] : (tensor<40x32xi64>, tensor<i64>)
func.func @argmax(%x: tensor<40x32xf32>) -> tensor<32xi32> {
  %index = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 0>} : (tensor<40x32xf32>) -> tensor<32xi32>
  return %index : tensor<32xi32>
}

// CHECK-LABEL: @running_maximum
// CHECK:         "stablehlo.reduce_window"
// CHECK-SAME:    window_dimensions = array<i64: 500>
// CHECK-NOT:     stablehlo.select
// CHECK:         stablehlo.return
func.func @running_maximum(%x: tensor<500xf32>) -> tensor<500xf32> {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %top = "stablehlo.reduce_window"(%x, %least) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 500>, padding = dense<[[499, 0]]> : tensor<1x2xi64>}
    : (tensor<500xf32>, tensor<f32>) -> tensor<500xf32>
  return %top : tensor<500xf32>
}

// A body that is not associative stays a fold.
// CHECK-LABEL: @negative_fold
// CHECK-NOT:     stablehlo.reduce
// CHECK:         stablehlo.while
func.func @negative_fold(%x: tensor<100xi32>, %init: tensor<i32>) -> tensor<i32> {
  %rest = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<100xi32>, tensor<i32>) -> tensor<i32>
   reducer(%a: tensor<i32>, %b: tensor<i32>) {
    %c = stablehlo.subtract %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }
  return %rest : tensor<i32>
}
