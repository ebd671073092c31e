// RUN: not hloreduce-run %s --backend=reference --input=9000x4xf32=1 --expected_output=9000x4xf32=1.5 \
// RUN:   2>&1 | FileCheck %s
// CHECK: [FAILED] result[0]: at index [0, 0]: got 1.0, expected 1.5
// CHECK-NEXT: 9000x4xf32: 36000 of 36000 differ, 36000 beyond the tolerance; largest error 0.5 at [0, 0]
// CHECK-NEXT: error: result 0 is not the expected output

func.func @main(%x: tensor<9000x4xf32>) -> tensor<9000x4xf32> {
  return %x : tensor<9000x4xf32>
}
