// RUN: hloreduce-opt %s --form-sorts --fuse-producers | hloreduce-opt | filecheck %s

// The keys that nothing reads are not written, and their producer fuses in.
// CHECK-LABEL: @argsort
// CHECK-NEXT:    "hloreduce.sort"()
// CHECK:           stablehlo.negate
// CHECK:         dimension = 0 : i64, directions = array<i64: 1>, reverse = false
// CHECK-SAME:    -> tensor<50x4xi32>
func.func @argsort(%x: tensor<50x4xf32>) -> tensor<50x4xi32> {
  %keys = stablehlo.negate %x : tensor<50x4xf32>
  %places = stablehlo.iota dim = 0 : tensor<50x4xi32>
  %r:2 = "stablehlo.sort"(%keys, %places) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<50x4xf32>, tensor<50x4xi32>) -> (tensor<50x4xf32>, tensor<50x4xi32>)
  return %r#1 : tensor<50x4xi32>
}

// CHECK-LABEL: @two_keys_and_a_reverse
// CHECK:         directions = array<i64: 1, -1>, reverse = true
// CHECK-NEXT:    return
func.func @two_keys_and_a_reverse(%x: tensor<99xi32>, %y: tensor<99xi32>) -> tensor<99xi32> {
  %r:2 = "stablehlo.sort"(%x, %y) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
    %first = stablehlo.compare LT, %b, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %differ = stablehlo.compare NE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %second = stablehlo.compare LT, %c, %d : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %less = stablehlo.select %differ, %first, %second : tensor<i1>, tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<99xi32>, tensor<99xi32>) -> (tensor<99xi32>, tensor<99xi32>)
  %down = stablehlo.reverse %r#1, dims = [0] : tensor<99xi32>
  return %down : tensor<99xi32>
}

// CHECK-LABEL: @negative_the_tie_is_of_another_key
// CHECK:         "stablehlo.sort"
func.func @negative_the_tie_is_of_another_key(%x: tensor<99xi32>, %y: tensor<99xi32>) -> tensor<99xi32> {
  %r:2 = "stablehlo.sort"(%x, %y) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):
    %first = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %tie = stablehlo.compare EQ, %c, %d : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %second = stablehlo.compare LT, %c, %d : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %less = stablehlo.select %tie, %second, %first : tensor<i1>, tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<99xi32>, tensor<99xi32>) -> (tensor<99xi32>, tensor<99xi32>)
  return %r#1 : tensor<99xi32>
}

// CHECK-LABEL: @negative_no_total_order
// CHECK:         "stablehlo.sort"
func.func @negative_no_total_order(%x: tensor<99xf32>) -> tensor<99xf32> {
  %r = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<99xf32>) -> tensor<99xf32>
  return %r : tensor<99xf32>
}
