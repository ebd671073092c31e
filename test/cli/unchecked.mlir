// RUN: hloreduce-run %s --backend=stock --compare=reference | FileCheck %s
// CHECK-NOT: dot_general
// CHECK: not checked: 'stablehlo.fft' at {{.*}}unchecked.mlir:9:8; XLA ran it for the reference too
// CHECK-NEXT: [SUCCESS] stock and reference agree

func.func @main(%x: tensor<4x8xcomplex<f32>>) -> tensor<4x4xcomplex<f32>> {
  %p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1]
    : (tensor<4x8xcomplex<f32>>, tensor<4x8xcomplex<f32>>) -> tensor<4x4xcomplex<f32>>
  %f = stablehlo.fft %p, type = FFT, length = [4] : (tensor<4x4xcomplex<f32>>) -> tensor<4x4xcomplex<f32>>
  return %f : tensor<4x4xcomplex<f32>>
}
