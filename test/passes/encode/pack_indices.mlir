// RUN: hloreduce-opt %s --expand-named --pack-indices | FileCheck %s

// CHECK-LABEL: @short_rows
// CHECK: identity = [dense<-32768> : tensor<i16>]
// CHECK: hloreduce.index offset = 0, strides = [0, 1] : tensor<i16>
// CHECK: combine(%[[A:.*]]: tensor<i16>, %[[B:.*]]: tensor<i16>)
// CHECK-NEXT: stablehlo.maximum %[[A]], %[[B]]
func.func @short_rows(%x: tensor<100x40xi8>) -> tensor<100xi32> {
  %0 = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 1>} : (tensor<100x40xi8>) -> tensor<100xi32>
  return %0 : tensor<100xi32>
}

// CHECK-LABEL: @negative_index_too_wide
// CHECK-NOT: tensor<i16>
func.func @negative_index_too_wide(%x: tensor<100x257xi8>) -> tensor<100xi32> {
  %0 = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 1>} : (tensor<100x257xi8>) -> tensor<100xi32>
  return %0 : tensor<100xi32>
}

// CHECK-LABEL: @negative_columns
// CHECK-NOT: tensor<i16>
func.func @negative_columns(%x: tensor<100x40xi8>) -> tensor<40xi32> {
  %0 = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 0>} : (tensor<100x40xi8>) -> tensor<40xi32>
  return %0 : tensor<40xi32>
}
