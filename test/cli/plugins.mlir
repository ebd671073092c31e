// DEFINE: %{opt} = hloreduce-opt %s --load-pass-plugin=%S/Inputs/plugin.py

// RUN: %{opt} --show --show=tile-size=128 --pass-pipeline='func.func(show{axes=0,1 label="a (b), c" strict})' \
// RUN:   --scale=percent=50 --mlir-print-ir-before=scale 2>&1 | FileCheck %s
// CHECK: options: 64 () '' False
// CHECK-NEXT: options: 128 () '' False
// CHECK-NEXT: options: 64 (0, 1) 'a (b), c' True
// CHECK-NEXT: IR Dump Before scale
// CHECK-NOT: stablehlo.multiply
// CHECK: return
// CHECK: dense<1.500000e+00>
// CHECK: stablehlo.multiply

// RUN: not %{opt} --fail 2>&1 | FileCheck %s --check-prefix=TRACE
// TRACE: plugin.py:{{[0-9]+}}:1: error: pass 'fail' failed: ValueError: not today
// TRACE-NEXT: Traceback (most recent call last):
// TRACE-NEXT: plugin.py", line {{[0-9]+}}, in fail
// TRACE-NOT: rewrite.py
// TRACE: factors.py", line {{[0-9]+}}, in refuse

// RUN: hloreduce-run %s --backend=reference --input=4x100xbf16=1 --load-pass-plugin=%S/Inputs/plugin.py \
// RUN:   --pass-pipeline='scale{percent=50}' | FileCheck %s --check-prefix=SCALED
// SCALED: 4xbf16=-150 -150 -150 -150

func.func @main(%x: tensor<4x100xbf16>) -> tensor<4xbf16> {
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<4x100xbf16>, tensor<bf16>) -> tensor<4xbf16>
  %y = stablehlo.negate %sum : tensor<4xbf16>
  return %y : tensor<4xbf16>
}
