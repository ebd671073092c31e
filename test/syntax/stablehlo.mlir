// RUN: hloreduce-opt %s > %t
// RUN: FileCheck %s < %t
// RUN: hloreduce-opt %t | diff - %t
// RUN: hloreduce-opt %s --mlir-print-op-generic --mlir-print-debuginfo | hloreduce-opt | diff - %t

!row = tensor<4xf32>
!code = !quant.uniform<u8<1:255>:f32, 0.5:3>
#layout = dense<0> : tensor<1xindex>

// CHECK: module @"a name" attributes {mhlo.num_partitions = 1 : i32} {
module @"a name" attributes {mhlo.num_partitions = 1 : i32} {

// CHECK-LABEL: @reduce_forms
func.func public @reduce_forms(%x: !row, %i: tensor<4xi32>, %f: tensor<f32>, %n: tensor<i32>) {
  // CHECK-NEXT: stablehlo.reduce(%arg0 init: %arg2) applies stablehlo.minimum across dimensions = [0]
  %0 = "stablehlo.reduce"(%x, %f) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.minimum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (!row, tensor<f32>) -> tensor<f32>
  // The arguments come in pairs for each input, but the body takes all the left ones first.
  // CHECK-NEXT: %1:2 = stablehlo.reduce(%arg0 init: %arg2), (%arg1 init: %arg3) across dimensions = []
  // CHECK-NEXT: reducer(%arg4: tensor<f32>, %arg6: tensor<f32>) (%arg5: tensor<i32>, %arg7: tensor<i32>)
  // CHECK-NEXT: stablehlo.return %arg6, %arg5
  %v, %k = stablehlo.reduce(%x init: %f), (%i init: %n) across dimensions = [] : (!row, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (!row, tensor<4xi32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
      stablehlo.return %b, %c : tensor<f32>, tensor<i32>
    }
  // A body that widens, and captures a value.
  // CHECK: reducer(%[[LEFT:.*]]: tensor<f64>, %{{.*}}: tensor<f64>)
  // CHECK-NEXT: stablehlo.add %[[LEFT]], %2
  %wide = stablehlo.convert %f : (tensor<f32>) -> tensor<f64>
  %2 = stablehlo.reduce(%v init: %f) across dimensions = [0] : (!row, tensor<f32>) -> tensor<f64>
    reducer(%a: tensor<f64>, %b: tensor<f64>) {
      %c = stablehlo.add %a, %wide : tensor<f64>
      stablehlo.return %c : tensor<f64>
    }
  func.return
}

// CHECK-LABEL: @layout_ops(%arg0: tensor<4x6xi32> {mhlo.sharding = "{replicated}"}) -> (tensor<6xi32> {jax.result_info = "r"})
func.func @layout_ops(%x: tensor<4x6xi32> {mhlo.sharding = "{replicated}"} loc("x")) -> (tensor<6xi32> {jax.result_info = "r"}) {
  // CHECK-NEXT: stablehlo.slice %arg0 [1:3, 0:6:2] : (tensor<4x6xi32>) -> tensor<2x3xi32>
  %0 = stablehlo.slice %x [1:3, 0:6:2] : (tensor<4x6xi32>) -> tensor<2x3xi32> loc(#later)
  // CHECK-NEXT: stablehlo.transpose %0, dims = [1, 0]
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
  // CHECK-NEXT: stablehlo.reshape %1 : (tensor<3x2xi32>) -> tensor<6xi32>
  %2 = stablehlo.reshape %1 : (tensor<3x2xi32>) -> tensor<6xi32>
  // CHECK-NEXT: stablehlo.iota dim = 0 : tensor<6xi32>
  %3 = stablehlo.iota dim = 0 : tensor<6xi32>
  // CHECK-NEXT: stablehlo.tuple %2, %3 : tuple<tensor<6xi32>, tensor<6xi32>>
  %4 = stablehlo.tuple %2, %3 : tuple<tensor<6xi32>, tensor<6xi32>>
  // CHECK-NEXT: stablehlo.get_tuple_element %4[1]
  %5 = stablehlo.get_tuple_element %4[1] : (tuple<tensor<6xi32>, tensor<6xi32>>) -> tensor<6xi32>
  return %5 : tensor<6xi32>
}

// CHECK-LABEL: @literals
func.func private @literals() {
  // CHECK-NEXT: dense<[0xFF800000, -0.000000e+00, 1.000000e-01, 3.14159274e+00]> : tensor<4xf32>
  %0 = stablehlo.constant dense<[0xFF800000, -0.0, 0.1, 3.14159274]> : !row
  // CHECK-NEXT: dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
  %1 = stablehlo.constant dense<"0x0000803F00000040"> : tensor<2xf32>
  // CHECK-NEXT: dense<1.000000e+00> : tensor<2000000x100x100xf64>
  %2 = stablehlo.constant dense<"0x000000000000F03F"> : tensor<2000000x100x100xf64>
  // CHECK-NEXT: dense<[8, -1, 16]> : tensor<3xi8>
  %3 = arith.constant dense<[08, 255, 0x10]> : tensor<3xi8>
  // CHECK-NEXT: dense<[true, false, true, false, false, false, false, false, true]> : tensor<9xi1>
  %packed = stablehlo.constant dense<"0x0501"> : tensor<9xi1>
  // CHECK-NEXT: dense<[true, false, true]> : tensor<3xi1>
  %bytes = stablehlo.constant dense<"0x010001"> : tensor<3xi1>
  // CHECK-NEXT: dense<[-1, 7]> : tensor<2xi4>
  %4 = stablehlo.constant dense<"0xFF07"> : tensor<2xi4>
  // CHECK-NEXT: dense<(1.000000e+00, -2.000000e+00)> : tensor<2xcomplex<f32>>
  %5 = stablehlo.constant dense<[(1.0, -2.0), (1., - 2.)]> : tensor<2xcomplex<f32>>
  // CHECK-NEXT: dense<> : tensor<2x0xf16>
  %6 = stablehlo.constant dense<[[], []]> : tensor<2x0xf16>
  // CHECK-NEXT: dense<[1, 258]> : tensor<2xi16>
  %7 = stablehlo.constant dense_resource<weights> : tensor<2xi16>
  // Just over a tie between two bf16 numbers: rounding to f32 first would lose that.
  // CHECK-NEXT: dense<1.007812e+00> : tensor<bf16>
  %8 = stablehlo.constant dense<1.0039062501> : tensor<bf16>
  // CHECK-NEXT: <{value = dense<[4, -56]> : tensor<2xi8>}> : () -> tensor<2x!quant.uniform<u8<1:255>:f32, 5.0e-01:3>>
  %9 = stablehlo.constant() {value = dense<[4, 200]> : tensor<2xui8>} : () -> tensor<2x!code>
  return
}

// CHECK-LABEL: @attributes
func.func @attributes(%x: !row) -> !row {
  // CHECK-NEXT: stablehlo.custom_call @"odd \22name\22"(%arg0)
  // CHECK-SAME: {bytes = "\00\FF\C3\A9", flag, half = 5.000000e-01 : f16, list = [1 : i64, @literals, {k = true}],
  // CHECK-SAME: operand_layouts = [dense<0> : tensor<1xindex>], result_layouts = [dense<0> : tensor<1xindex>]}
  %0 = stablehlo.custom_call @"odd \"name\""(%x) {flag, bytes = "\00\ffé", half = 0.5 : f16, list = [1, @literals, {k = true}],
    operand_layouts = [#layout], result_layouts = [#layout]} : (!row) -> !row
  return %0 : !row
}

// CHECK-LABEL: @normal_form
func.func @normal_form(%x: tensor<2x4xf32>) -> tensor<2xf32> {
  // CHECK-NEXT: hloreduce.reduction sizes = [2, 4], dimensions = [1] {note = "kept"} -> (tensor<2xf32>)
  // CHECK-NEXT: stage order = kept, identity = [dense<0> : tensor<i32>]
  %0 = hloreduce.reduction sizes = [2, 4], dimensions = [1] {note = "kept"} -> (tensor<2xf32>)
    stage order = kept, identity = [dense<0> : tensor<i32>]
    map() {
      // CHECK: hloreduce.index offset = 1, strides = [0, 1] : tensor<i32>
      %i = hloreduce.index offset = 1, strides = [0, 1] : tensor<i32>
      stablehlo.return %i : tensor<i32>
    } combine(%a: tensor<i32>, %b: tensor<i32>) {
      stablehlo.return %b : tensor<i32>
    } finish(%state: tensor<i32>) {
      // CHECK: hloreduce.load %arg0, offset = 3, strides = [4, 0] : tensor<2x4xf32>
      %last = hloreduce.load %x, offset = 3, strides = [4, 0] : tensor<2x4xf32>
      stablehlo.return %last : tensor<f32>
    }
  return %0 : tensor<2xf32>
}

}

#later = loc("slice"(callsite("model.py":3:4 to :9 at "main.py":8:1)))

{-#
  dialect_resources: {
    builtin: {
      weights: "0x0200000001000201"
    }
  }
#-}
