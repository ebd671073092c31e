// RUN: hloreduce-opt %s --expand-named --verify-diagnostics
// RUN: hloreduce-run %s --input="2x2xf32=1 2 3 4" | FileCheck %s

// CHECK: 2xf32=3 7
func.func @rows(%x: tensor<?x2xf32>) -> tensor<?xf32> {
  // expected-error@+1 {{a named reduction needs static shapes}}
  %sums = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 1>} : (tensor<?x2xf32>) -> tensor<?xf32>
  return %sums : tensor<?xf32>
}
