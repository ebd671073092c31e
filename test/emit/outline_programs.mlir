// RUN: hloreduce-opt %s --form-reductions --outline-programs -o %t.mlir
// RUN: hloreduce-opt %t.mlir --canonicalize | FileCheck %s
// RUN: hloreduce-opt %t.mlir --inline | FileCheck --check-prefix=INLINED %s
// RUN: hloreduce-opt %t.mlir --lower-to-xla | FileCheck --check-prefix=INLINED %s
// RUN: hloreduce-run %t.mlir --backend=reference | FileCheck --check-prefix=VALUE %s
// RUN: hloreduce-run %t.mlir --backend=xla | FileCheck --check-prefix=VALUE %s
// RUN: hloreduce-run %t.mlir | FileCheck --check-prefix=VALUE %s

// INLINED-NOT: hloreduce.program

// The rows 1 2 and 3 4 sum to 3 and 7. Twice those, times themselves, are 36 + 196. No plan holds a product
// that widens.
// CHECK-LABEL: func.func @up_to_a_product
// CHECK:         %[[TWICE:.*]] = "hloreduce.program"(%{{.*}}) ({
// CHECK:           hloreduce.reduction
// CHECK:           %[[SUM:.*]] = stablehlo.add %[[ROWS:.*]], %[[ROWS]] : tensor<2xf32>
// CHECK-NEXT:      stablehlo.return %[[SUM]]
// CHECK-NEXT:    }) : (tensor<2x2xf32>) -> tensor<2xf32>
// CHECK-NEXT:    stablehlo.dot_general %[[TWICE]], %[[TWICE]]
// VALUE:       f64=232
func.func @up_to_a_product() -> tensor<f64> {
  %data = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf16>
  %x = stablehlo.dot_general %data, %data, batching_dims = [0, 1] x [0, 1], contracting_dims = [] x [] : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
  %roots = stablehlo.sqrt %x : tensor<2x2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %rows = stablehlo.reduce(%roots init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
  %twice = stablehlo.add %rows, %rows : tensor<2xf32>
  %r = stablehlo.dot_general %twice, %twice, contracting_dims = [0] x [0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<f64>
  return %r : tensor<f64>
}

// CHECK-LABEL: func.func @negative_no_form_beside_the_product
// CHECK-NOT:     hloreduce.program
// VALUE:       f64=20
func.func @negative_no_form_beside_the_product() -> tensor<f64> {
  %x = util.unfoldable_constant dense<[1.0, 2.0]> : tensor<2xf32>
  %twice = stablehlo.add %x, %x : tensor<2xf32>
  %r = stablehlo.dot_general %twice, %twice, contracting_dims = [0] x [0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<f64>
  return %r : tensor<f64>
}
