// RUN: hloreduce-opt %s --pass-pipeline=xla --verify-diagnostics > %t
// RUN: filecheck %s < %t
// RUN: not grep hloreduce %t
// RUN: hloreduce-opt %s --lower-to-xla | filecheck %s --check-prefix=ALONE

// CHECK-LABEL: @blocked_wide_sum
// CHECK:         %[[IDENTITY:.*]] = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
// CHECK:         stablehlo.reduce(%{{.*}} init: %[[IDENTITY]]) {{.*}} (tensor<40x50xf32>, tensor<f32>) -> tensor<40xf32>
// CHECK:         stablehlo.compare NE
// CHECK:         stablehlo.optimization_barrier
// CHECK:         stablehlo.reduce(%{{.*}} init: %[[IDENTITY]]) {{.*}} (tensor<40xf32>, tensor<f32>) -> tensor<f32>
// CHECK:         stablehlo.convert
func.func @blocked_wide_sum(%x: tensor<2000xf16>, %init: tensor<f16>) -> tensor<f16> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<2000xf16>, tensor<f16>) -> tensor<f16>
  return %r : tensor<f16>
}

// CHECK-LABEL: @maximum_on_keys
// CHECK:         applies stablehlo.maximum across dimensions = [0] : (tensor<5000xi32>, tensor<i32>)
func.func @maximum_on_keys(%x: tensor<5000xf32>, %init: tensor<f32>) -> tensor<f32> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [0] : (tensor<5000xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: @order_kept_by_pairs
// CHECK-NOT:     stablehlo.reduce
// CHECK:         stablehlo.slice %{{.*}} [0:7:2, 0:1]
// CHECK-NOT:     stablehlo.reduce
func.func @order_kept_by_pairs(%x: tensor<2x4xi32>, %init: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0, 1] : (tensor<2x4xi32>, tensor<i32>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      stablehlo.return %b : tensor<i32>
    }
  return %r : tensor<i32>
}

// CHECK-LABEL: @fold_as_a_loop
// CHECK:         stablehlo.while
// CHECK:         stablehlo.dynamic_slice
func.func @fold_as_a_loop(%x: tensor<100xi32>, %init: tensor<i32>) -> tensor<i32> {
  // expected-warning@+1 {{not associative}}
  %r = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<100xi32>, tensor<i32>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      %difference = stablehlo.subtract %a, %b : tensor<i32>
      stablehlo.return %difference : tensor<i32>
    }
  return %r : tensor<i32>
}

// The pass lowers only the normal form. A reduce that was never formed stays as it is.
// ALONE-LABEL: @negative_not_formed
// ALONE-NEXT:    stablehlo.reduce(%arg0 init: %arg1) applies stablehlo.add
// ALONE-NEXT:    return
func.func @negative_not_formed(%x: tensor<2000xf16>, %init: tensor<f16>) -> tensor<f16> {
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<2000xf16>, tensor<f16>) -> tensor<f16>
  return %r : tensor<f16>
}
