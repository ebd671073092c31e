// RUN: not hloreduce-opt %s 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: error:
// RUN: hloreduce-opt %s --allow-unregistered-dialect --load-pass-plugin=%S/../cli/Inputs/plugin.py --canonicalize \
// RUN:   --show | FileCheck %s
// CHECK-NOT: stablehlo.negate
// CHECK: %[[HANDLE:.*]] = "my.open"(%arg0) {mode = 1 : i32} : (tensor<4xf32>) -> !my.handle
// CHECK-NEXT: "my.use"(%[[HANDLE]])

func.func @main(%x: tensor<4xf32>) {
  %unused = stablehlo.negate %x : tensor<4xf32>
  %handle = "my.open"(%x) {mode = 1 : i32} : (tensor<4xf32>) -> !my.handle
  "my.use"(%handle) : (!my.handle) -> ()
  return
}
