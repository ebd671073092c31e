// RUN: hloreduce-opt %s --emit=plan --target=x86_64-linux-gnu:x86-64-v3 | FileCheck %s

// The arithmetic after a kernel that cannot take it in is one loop, and an argument that is returned is copied.
// CHECK:      plan.mlir:{{[0-9]+}}:{{[0-9]+}}: plan for x86_64-linux-gnu:x86-64-v3
// CHECK-NEXT:   buffer argument0: tensor<4x500xf32>
// CHECK-NEXT:   buffer result0: tensor<4x3xf32>
// CHECK-NEXT:   buffer result1: tensor<4x500xf32>
// CHECK-NEXT:   buffer temporary0: tensor<4x3xf32> at 0
// CHECK-NEXT:   buffer temporary1: tensor<4x3xi32> at 64
// CHECK-NEXT:   step temporary0, temporary1 = select(argument0): selection method=first
// CHECK-NEXT:   step result0 = reduce(temporary0): points
// CHECK-NEXT:   step result1 = copy(argument0)
// CHECK-NEXT:   scratch {{[0-9]+}} bytes
func.func @main(%x: tensor<4x500xf32>) -> (tensor<4x3xf32>, tensor<4x500xf32>) {
  %top:2 = chlo.top_k(%x, k = 3) : tensor<4x500xf32> -> (tensor<4x3xf32>, tensor<4x3xi32>)
  %squares = stablehlo.multiply %top#0, %top#0 : tensor<4x3xf32>
  %r = stablehlo.tanh %squares : tensor<4x3xf32>
  return %r, %x : tensor<4x3xf32>, tensor<4x500xf32>
}
