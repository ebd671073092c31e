// RUN: hloreduce-opt %s --simplify --canonicalize | filecheck %s
// A file keeps StableHLO's meaning: NaN times 0 is NaN. With the pass, the NaN is masked.
// RUN: hloreduce-run %s --function=constant_mask --input='4xf32=1 nan 3 4' | filecheck %s --check-prefix=FILE
// RUN: hloreduce-opt %s --simplify -o %t.mlir
// RUN: hloreduce-run %t.mlir --function=constant_mask --input='4xf32=1 nan 3 4' | filecheck %s --check-prefix=JAX
// FILE: f32=NAN
// JAX: f32=8

// CHECK-LABEL: @constant_mask
// CHECK:         stablehlo.select
// CHECK-NOT:     multiply
func.func @constant_mask(%x: tensor<4xf32>) -> tensor<f32> {
  %p = stablehlo.constant dense<[true, false, true, true]> : tensor<4xi1>
  %m = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
  %y = stablehlo.multiply %m, %x : tensor<4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: @two_broadcasts
// CHECK:         %[[P:.*]] = stablehlo.broadcast_in_dim {{.*}} -> tensor<4x8xi1>
// CHECK:         stablehlo.select %[[P]]
func.func @two_broadcasts(%x: tensor<f32>, %p: tensor<4xi1>) -> tensor<4x8xf32> {
  %m = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<4xf32>) -> tensor<4x8xf32>
  %xs = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<4x8xf32>
  %y = stablehlo.multiply %xs, %ms : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @negative_broadcast_mask
// CHECK-NOT:     select
func.func @negative_broadcast_mask(%x: tensor<4x8xf32>, %p: tensor<4xi1>) -> tensor<4x8xf32> {
  %m = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<4xf32>) -> tensor<4x8xf32>
  %y = stablehlo.multiply %x, %ms : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @quotient
// CHECK:         %[[INVERSE:.*]] = stablehlo.divide
// CHECK:         stablehlo.select %{{.*}}, %[[INVERSE]]
func.func @quotient(%p: tensor<4xi1>, %n: tensor<f32>) -> tensor<4xf32> {
  %m = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
  %ns = stablehlo.broadcast_in_dim %n, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %y = stablehlo.divide %m, %ns : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @negative_quotient
// CHECK-NOT:     select
func.func @negative_quotient(%p: tensor<4xi1>, %n: tensor<4xf32>) -> tensor<4xf32> {
  %m = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
  %y = stablehlo.divide %m, %n : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @widened
// CHECK:         %[[WIDE:.*]] = stablehlo.multiply {{.*}} : tensor<4xf32>
// CHECK:         %[[NARROW:.*]] = stablehlo.convert %[[WIDE]]
// CHECK:         return %[[WIDE]], %[[NARROW]]
func.func @widened(%x: tensor<4xbf16>) -> (tensor<4xf32>, tensor<4xbf16>) {
  %y = stablehlo.multiply %x, %x : tensor<4xbf16>
  %z = stablehlo.convert %y : (tensor<4xbf16>) -> tensor<4xf32>
  return %z, %y : tensor<4xf32>, tensor<4xbf16>
}

// CHECK-LABEL: @negative_rounded_on_purpose
// CHECK-NEXT:    stablehlo.convert {{.*}} -> tensor<4xbf16>
// CHECK-NEXT:    stablehlo.convert {{.*}} -> tensor<4xf32>
func.func @negative_rounded_on_purpose(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xbf16>
  %z = stablehlo.convert %y : (tensor<4xbf16>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

// CHECK-LABEL: @cancelled_twice
// CHECK-NEXT:    %[[DIFFERENCE:.*]] = stablehlo.subtract
// CHECK-NEXT:    return %[[DIFFERENCE]]
func.func @cancelled_twice(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %x = stablehlo.exponential %a : tensor<4xf32>
  %y = stablehlo.exponential %b : tensor<4xf32>
  %q = stablehlo.divide %x, %y : tensor<4xf32>
  %l = stablehlo.log %q : tensor<4xf32>
  return %l : tensor<4xf32>
}

// The logarithm of a complex exponential wraps its angle.
// CHECK-LABEL: @negative_complex
// CHECK:         stablehlo.log
func.func @negative_complex(%a: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  %x = stablehlo.exponential %a : tensor<4xcomplex<f32>>
  %l = stablehlo.log %x : tensor<4xcomplex<f32>>
  return %l : tensor<4xcomplex<f32>>
}

// CHECK-LABEL: @negative_halves
// CHECK-COUNT-2: stablehlo.multiply
func.func @negative_halves(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %half = stablehlo.constant dense<0.5> : tensor<f32>
  %x = stablehlo.multiply %a, %half : tensor<f32>
  %y = stablehlo.multiply %b, %half : tensor<f32>
  %mean = stablehlo.add %x, %y : tensor<f32>
  return %mean : tensor<f32>
}
