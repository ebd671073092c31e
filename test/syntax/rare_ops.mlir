// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics | hloreduce-run | FileCheck --match-full-lines %s

// CHECK-LABEL: EXEC @elements
// CHECK-NEXT: 2x1xi32=[-4][3]
// CHECK-NEXT: i32=3
// CHECK-NEXT: 0xi32=
func.func @elements() -> (tensor<2x1xi32>, tensor<i32>, tensor<0xi32>) {
  %a = arith.constant 3 : i32
  %b = arith.constant -4 : i32
  %pair = tensor.from_elements %a, %b : tensor<2x1xi32>
  %one = tensor.from_elements %a : tensor<i32>
  %none = tensor.from_elements : tensor<0xi32>
  %turned = stablehlo.reverse %pair, dims = [0] : tensor<2x1xi32>
  return %turned, %one, %none : tensor<2x1xi32>, tensor<i32>, tensor<0xi32>
}

// -----

util.global private mutable @weights {noinline} = dense<[2, -3]> : tensor<2xi32>

// CHECK-LABEL: EXEC @globals
// CHECK-NEXT: 2xi32=4 9
func.func @globals() -> tensor<2xi32> {
  %old = util.global.load @weights : tensor<2xi32>
  %new = stablehlo.multiply %old, %old : tensor<2xi32>
  util.global.store %new, @weights : tensor<2xi32>
  %again = util.global.load @weights : tensor<2xi32>
  return %again : tensor<2xi32>
}

// -----

// CHECK-LABEL: EXEC @tuples_and_dotted_enumerations
// CHECK-NEXT: 1xf32=2
// CHECK-NEXT: 2xf32=5 5
func @tuples_and_dotted_enumerations() -> (tensor<1xf32>, tensor<2xf32>) {
  %x = mhlo.constant dense<[[1.0], [3.0]]> : tensor<2x1xf32>
  %one = mhlo.constant dense<1.0> : tensor<1xf32>
  %all = "mhlo.batch_norm_training"(%x, %one, %one) {epsilon = 0.001 : f32, feature_index = 1 : i64}
      : (tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>) -> tuple<tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>>
  %mean = "mhlo.get_tuple_element"(%all) {index = 1 : i32}
      : (tuple<tensor<2x1xf32>, tensor<1xf32>, tensor<1xf32>>) -> tensor<1xf32>
  %five = mhlo.constant dense<5.0> : tensor<f32>
  %shape = mhlo.constant dense<2> : tensor<1xi64>
  %drawn = "mhlo.rng"(%five, %five, %shape) {rng_distribution = #mhlo.rng_distribution<UNIFORM>}
      : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<2xf32>
  return %mean, %drawn : tensor<1xf32>, tensor<2xf32>
}
