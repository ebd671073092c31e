// RUN: hloreduce-opt %s --canonicalize --form-reductions -o %t.flags
// RUN: hloreduce-opt --pass-pipeline='builtin.module(func.func(canonicalize),form-reductions)' \
// RUN:   -mlir-print-ir-before-all --mlir-print-ir-after-all --mlir-timing < %s 2> %t.log | diff - %t.flags
// RUN: FileCheck %s --check-prefix=LOG < %t.log
// LOG: // -----// IR Dump Before canonicalize //----- //
// LOG: stablehlo.negate
// LOG: // -----// IR Dump After canonicalize //----- //
// LOG-NOT: stablehlo.negate
// LOG: // -----// IR Dump After form-reductions //----- //
// LOG: hloreduce.reduction
// LOG: Total Execution Time:
// LOG: %)  Parser
// LOG-NEXT: %)  canonicalize
// LOG-NEXT: %)  form-reductions
// LOG-NEXT: %)  Output

// RUN: hloreduce-opt %s --emit=schedule | FileCheck %s --check-prefix=SCHEDULE
// RUN: hloreduce-opt %s --emit=llvm | FileCheck %s --check-prefixes=SCHEDULE,LLVM
// RUN: hloreduce-opt %s --emit=assembly | FileCheck %s --check-prefixes=SCHEDULE,ASSEMBLY
// SCHEDULE: options.mlir:{{[0-9]+}}:10: kernel:
// LLVM: fadd <
// ASSEMBLY: {{addps|fadd}}

func.func @sum(%x: tensor<64x256xf32>) -> tensor<64xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %unused = stablehlo.negate %x : tensor<64x256xf32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<64x256xf32>, tensor<f32>) -> tensor<64xf32>
  return %sum : tensor<64xf32>
}
