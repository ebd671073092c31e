// RUN: hloreduce-opt %s --split-input-file | FileCheck %s

// CHECK-LABEL: func.func private @directions
builtin.func private @directions(%x: tensor<2xi32>) {
  // CHECK-NEXT: stablehlo.compare LT, %arg0, %arg0, SIGNED
  %0 = "mhlo.compare"(%x, %x) {comparison_direction = "LT", compare_type = "SIGNED"} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
  // CHECK-NEXT: stablehlo.compare GE, %arg0, %arg0 :
  %1 = "mhlo.compare"(%x, %x) {comparison_direction = #mhlo<"comparison_direction GE">} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
  // CHECK-NEXT: stablehlo.compare NE, %arg0, %arg0 :
  %2 = "mhlo.compare"(%x, %x) {comparison_direction = #mhlo<comparison_direction NE>} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
  // CHECK-NEXT: stablehlo.abs %arg0 : tensor<2xi32>
  %3 = mhlo.abs(%x) : (tensor<2xi32>) -> tensor<2xi32>
  // CHECK-NEXT: stablehlo.optimization_barrier %3 : tensor<2xi32>
  %4 = util.do_not_optimize(%3) : tensor<2xi32>
  return
}

// -----

// CHECK-LABEL: @generic_module(%arg0: !stablehlo.token {jax.token = true}) -> !stablehlo.token
"builtin.module"() ({
  "func.func"() ({
  ^bb0(%token: !mhlo.token):
    "func.return"(%token) : (!mhlo.token) -> ()
  }) {sym_name = "generic_module", function_type = (!mhlo.token) -> !mhlo.token, arg_attrs = [{jax.token = true}]} : () -> ()
}) : () -> ()

// -----

// Old attributes, old ops and foreign custom syntax, nested in one another.
// CHECK-LABEL: @custom_syntax
func @custom_syntax(%x: tensor<1x4x1xf32>, %w: tensor<2x1x1xf32>, %zero: tensor<f32>) -> tensor<f32> {
  // CHECK: stablehlo.convolution(%arg0, %arg1)
  // CHECK-SAME: precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>]
  %0 = mhlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64, mhlo.sharding = "",
     precision_config = [#mhlo<"precision HIGH">, #mhlo<precision HIGH>]} : (tensor<1x4x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
  // CHECK: across dimensions = [0, 1, 2]
  %1 = "mhlo.reduce"(%0, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    // CHECK: chlo.next_after
    %c = chlo.next_after %a, %b : tensor<f32>, tensor<f32> -> tensor<f32>
    "mhlo.return"(%c) : (tensor<f32>) -> ()
  }) {dimensions = dense<[0, 1, 2]> : tensor<3xi64>} : (tensor<1x2x1xf32>, tensor<f32>) -> tensor<f32>
  // CHECK: stablehlo.while
  %2 = mhlo.while(%i = %1) : tensor<f32>
  cond {
    %more = mhlo.compare LT, %i, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
    mhlo.return %more : tensor<i1>
  } do {
    // CHECK: applies stablehlo.maximum
    %most = mhlo.reduce(%x init: %i) applies mhlo.maximum across dimensions = [0, 1, 2] : (tensor<1x4x1xf32>, tensor<f32>) -> tensor<f32>
    // CHECK: chlo.erf
    %next = mhlo.erf %most : tensor<f32>
    mhlo.return %next : tensor<f32>
  }
  return %2 : tensor<f32>
}
