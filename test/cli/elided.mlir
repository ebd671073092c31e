// RUN: not hloreduce-run %s --backend=reference --input=2x64xf32=1 2>&1 | FileCheck %s --check-prefix=PLAIN
// PLAIN: elided.mlir:13:{{[0-9]+}}: error:

// RUN: hloreduce-run %s --backend=reference --against=%s 2>&1 | FileCheck %s --check-prefix=COMPARE
// COMPARE: elided.mlir:13:{{[0-9]+}}: warning: seeded values stand in for the data of this constant and of 1 more
// COMPARE: [SUCCESS]

// The two constants get different values, and those under the root are positive.
// RUN: hloreduce-run %s --backend=reference --benchmark --output_max_element_count=3 | FileCheck %s
// CHECK: 2x64xf32=[{{-?0\.[0-9]+ -?0\.[0-9]+ -?0\.[0-9]+}}...]

func.func @main(%x: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %v = stablehlo.constant dense_resource<__elided__> : tensor<64x64xf32>
  %w = stablehlo.constant dense_resource<__elided__> : tensor<64x64xf32>
  %root = stablehlo.sqrt %v : tensor<64x64xf32>
  %other = stablehlo.sqrt %w : tensor<64x64xf32>
  %gap = stablehlo.subtract %root, %other : tensor<64x64xf32>
  %y = stablehlo.dot_general %x, %gap, contracting_dims = [1] x [0]
    : (tensor<2x64xf32>, tensor<64x64xf32>) -> tensor<2x64xf32>
  return %y : tensor<2x64xf32>
}
