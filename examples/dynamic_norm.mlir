// The Euclidean length of a vector of any size. The `?` is filled in from the input, and the squares are never stored.
//
// RUN: hloreduce-run %s --input="3xf32=2 3 6" | filecheck --match-full-lines %s
// CHECK:      EXEC @length
// CHECK-NEXT: f32=7

func.func @length(%x: tensor<?xf32>) -> tensor<f32> {
  %squares = stablehlo.multiply %x, %x : tensor<?xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%squares init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  %length = stablehlo.sqrt %sum : tensor<f32>
  return %length : tensor<f32>
}
