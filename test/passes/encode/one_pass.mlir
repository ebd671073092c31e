// RUN: hloreduce-opt %s --expand-named --one-pass | filecheck %s

// CHECK-LABEL: @long_columns
// CHECK:         stage order = any, identity = [dense<-0.0{{.*}}> : tensor<f64>, dense<-0.0{{.*}}> : tensor<f64>]
// CHECK:         hloreduce.load %{{.*}}, offset = 0, strides = [0, 1]
// CHECK-NOT:     stage
func.func @long_columns(%x: tensor<8192x4096xf32>) -> tensor<4096xf32> {
  %v = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 0>} : (tensor<8192x4096xf32>) -> tensor<4096xf32>
  return %v : tensor<4096xf32>
}

// CHECK-LABEL:   @negative_rows_that_stay_in_the_cache
// CHECK-COUNT-2:   stage order
func.func @negative_rows_that_stay_in_the_cache(%x: tensor<8192x4096xf32>) -> tensor<8192xf32> {
  %v = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 1>} : (tensor<8192x4096xf32>) -> tensor<8192xf32>
  return %v : tensor<8192xf32>
}

// CHECK-LABEL:   @negative_no_wider_type
// CHECK-COUNT-2:   stage order
func.func @negative_no_wider_type(%x: tensor<8192x4096xf64>) -> tensor<4096xf64> {
  %v = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 0>} : (tensor<8192x4096xf64>) -> tensor<4096xf64>
  return %v : tensor<4096xf64>
}
