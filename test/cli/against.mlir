// DEFINE: %{run} = hloreduce-run --backend=reference
// DEFINE: %{plugin} = --load-pass-plugin=%S/Inputs/plugin.py

// RUN: %{run} %s --pass-pipeline=xla --against=%s | FileCheck %s --check-prefix=SAME
// SAME: inputs: normal with a NaN, seed 0
// SAME: [SUCCESS] {{.*}}against.mlir after the passes and {{.*}}against.mlir agree

// RUN: hloreduce-opt %s %{plugin} --scale=percent=3 -o %t.mlir
// RUN: not %{run} %s --against=%t.mlir 2>&1 | FileCheck %s
// CHECK: result[0]: 4xbf16: 4 of 4 differ, {{[1-4]}} beyond rounding
// CHECK-NEXT: [FAILED]
// CHECK-NEXT: against.mlir:{{[0-9]+}}:10: error: the modules part at 'stablehlo.reduce': in result 0 at [
// CHECK: .tmp.mlir:{{[0-9]+}}:{{[0-9]+}}: note: the other module has 'stablehlo.multiply' in its place

// RUN: not %{run} %s --against=%S/../../examples/softmax.mlir 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: error: argument 0 of '{{.*}}' is tensor<4x100xbf16>; expected

func.func @main(%x: tensor<4x100xbf16>) -> tensor<4xbf16> {
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<4x100xbf16>, tensor<bf16>) -> tensor<4xbf16>
  %y = stablehlo.negate %sum : tensor<4xbf16>
  return %y : tensor<4xbf16>
}
