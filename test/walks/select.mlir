// The select walk. `@shuffled` gives each of 0 to 1000 once, so the element of rank r is r.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// Element n is 10 n mod 1001. So 1000 is at 100, 999 at 200 and 998 at 300.
func.func private @shuffled() -> tensor<1001xi32> {
  %n = stablehlo.iota dim = 0 : tensor<1001xi32>
  %ten = util.unfoldable_constant dense<10> : tensor<1001xi32>
  %count = stablehlo.constant dense<1001> : tensor<1001xi32>
  %tens = stablehlo.multiply %n, %ten : tensor<1001xi32>
  %r = stablehlo.remainder %tens, %count : tensor<1001xi32>
  return %r : tensor<1001xi32>
}

// CHECK-LABEL: EXEC @top_three
// CHECK-NEXT:  3xi32=1000 999 998
// CHECK-NEXT:  3xi32=100 200 300
// KERNEL:      kernel: {{.*}}first
func.func @top_three() -> (tensor<3xi32>, tensor<3xi32>) {
  %x = func.call @shuffled() : () -> tensor<1001xi32>
  %r:2 = chlo.top_k(%x, k = 3) : tensor<1001xi32> -> (tensor<3xi32>, tensor<3xi32>)
  return %r#0, %r#1 : tensor<3xi32>, tensor<3xi32>
}

// CHECK-LABEL: EXEC @ties_go_to_the_lower_index
// CHECK-NEXT:  3xi32=0 1 2
// KERNEL:      kernel: {{.*}}first
func.func @ties_go_to_the_lower_index() -> tensor<3xi32> {
  %x = util.unfoldable_constant dense<5.0> : tensor<1001xf32>
  %r:2 = chlo.top_k(%x, k = 3) : tensor<1001xf32> -> (tensor<3xf32>, tensor<3xi32>)
  return %r#1 : tensor<3xi32>
}

// CHECK-LABEL: EXEC @two_ranks_of_a_sort
// CHECK-NEXT:  2xi32=700 701
// KERNEL:      kernel:
func.func @two_ranks_of_a_sort() -> tensor<2xi32> {
  %x = func.call @shuffled() : () -> tensor<1001xi32>
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<1001xi32>) -> tensor<1001xi32>
  %r = stablehlo.slice %sorted [700:702] : (tensor<1001xi32>) -> tensor<2xi32>
  return %r : tensor<2xi32>
}

// CHECK-LABEL: EXEC @median
// CHECK-NEXT:  f32=500
// KERNEL:      kernel: {{.*}}halve
func.func @median() -> tensor<f32> {
  %x = func.call @shuffled() : () -> tensor<1001xi32>
  %r = "hloreduce.reduce"(%x) {kind = "median", dimensions = array<i64: 0>} : (tensor<1001xi32>) -> tensor<f32>
  return %r : tensor<f32>
}

// The median of 0 to 39999 lies between its two middle elements.
// CHECK-LABEL: EXEC @median_of_a_long_row
// CHECK-NEXT:  f32=19999.5
// KERNEL:      kernel: {{.*}}sample
func.func @median_of_a_long_row() -> tensor<f32> {
  %x = stablehlo.iota dim = 0 : tensor<40000xf32>
  %r = "hloreduce.reduce"(%x) {kind = "median", dimensions = array<i64: 0>} : (tensor<40000xf32>) -> tensor<f32>
  return %r : tensor<f32>
}
