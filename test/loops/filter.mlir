// RUN: hloreduce-run %s --input='5xf32=0 1 2 3 4' --input=i32=20 --explain 2>&1 | FileCheck %s
// RUN: hloreduce-run %s --input='5xf32=0 1 2 3 4' --input=i32=20 --backend=reference | FileCheck %s --check-prefix=VALUE
// RUN: hloreduce-run %s --input='5xf32=0 1 2 3 4' --input=i32=20 | FileCheck %s --check-prefix=VALUE
// RUN: hloreduce-opt %s --emit=plan | FileCheck %s --check-prefix=PLAN
// RUN: hloreduce-opt %s --emit=object -o %t.o

// The index of the last turns lies beyond the result, and is clamped.
// VALUE: 10{{.*}} 15{{.*}} 105
// PLAN: step {{.*}} = loop(
func.func @main(%start: tensor<5xf32>, %turns: tensor<i32>) -> tensor<3xf32> {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<3xf32>
  // CHECK: filter.mlir:14:{{.*}} remark: kernel: {{.*}}: one function runs the whole loop
  %end:3 = stablehlo.while(%i = %first, %x = %start, %sums = %empty) : tensor<i32>, tensor<5xf32>, tensor<3xf32>
  cond {
    %more = stablehlo.compare LT, %i, %turns : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    // CHECK: filter.mlir:21:{{.*}} remark: kernel: {{.*}}: one function runs the whole loop
    %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<5xf32>, tensor<f32>) -> tensor<f32>
    %row = stablehlo.reshape %sum : (tensor<f32>) -> tensor<1xf32>
    %noted = stablehlo.dynamic_update_slice %sums, %row, %i : (tensor<3xf32>, tensor<1xf32>, tensor<i32>) -> tensor<3xf32>
    %ones = stablehlo.constant dense<1.0> : tensor<5xf32>
    %raised = stablehlo.add %x, %ones : tensor<5xf32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %raised, %noted : tensor<i32>, tensor<5xf32>, tensor<3xf32>
  }
  return %end#2 : tensor<3xf32>
}
