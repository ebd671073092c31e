// RUN: hloreduce-opt %s --form-argmax | FileCheck %s

// The first stage finds the last NaN, and the second the first maximum after it.
// CHECK-LABEL: @starts_anew_at_each_nan
// CHECK:         hloreduce.reduction sizes = [100], dimensions = [0]
// CHECK:         order = any, identity = [dense<-2147483648> : tensor<i32>]
// CHECK:         order = any, identity = [dense<0xFF800000> : tensor<f32>,
func.func @starts_anew_at_each_nan(%x: tensor<100xf32>) -> (tensor<f32>, tensor<i32>) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %indices = stablehlo.iota dim = 0 : tensor<100xi32>
  %r:2 = stablehlo.reduce(%x init: %least), (%indices init: %zero) across dimensions = [0]
      : (tensor<100xf32>, tensor<100xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %tie = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %value = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f32>
      %lower = stablehlo.minimum %i, %j : tensor<i32>
      %chosen = stablehlo.select %keep, %i, %j : tensor<i1>, tensor<i32>
      %index = stablehlo.select %tie, %lower, %chosen : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<f32>, tensor<i32>
    }
  return %r#0, %r#1 : tensor<f32>, tensor<i32>
}

// CHECK-LABEL: @negative_indices_that_may_not_rise
// CHECK-NOT:     hloreduce.reduction
// CHECK:         stablehlo.reduce
func.func @negative_indices_that_may_not_rise(%x: tensor<100xf32>, %indices: tensor<100xi32>) -> (tensor<f32>, tensor<i32>) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %least), (%indices init: %zero) across dimensions = [0]
      : (tensor<100xf32>, tensor<100xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %tie = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %value = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f32>
      %lower = stablehlo.minimum %i, %j : tensor<i32>
      %chosen = stablehlo.select %keep, %i, %j : tensor<i1>, tensor<i32>
      %index = stablehlo.select %tie, %lower, %chosen : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<f32>, tensor<i32>
    }
  return %r#0, %r#1 : tensor<f32>, tensor<i32>
}
