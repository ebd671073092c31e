// RUN: hloreduce-opt %s --mlir-print-debuginfo > %t
// RUN: FileCheck %s < %t
// RUN: hloreduce-opt %s > %t.plain
// RUN: hloreduce-opt %t | diff - %t.plain

!codes = tensor<2x2x!quant.uniform<i8:f32, 0.25>>

// CHECK: "sdy.mesh"() {mesh = #sdy.mesh<["x"=2]>, sym_name = "mesh"}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @places_are_the_users
func.func @places_are_the_users(%x: tensor<2x2xf32>) {
  // CHECK: stablehlo.optimization_barrier {{.*}}foreign.mlir":15:8)
  // CHECK: stablehlo.dot_general {{.*}}loc("model.py":1:2)
  %c = util.unfoldable_constant dense<1.0> : tensor<2x2xf32>   %d = stablehlo.dot_general %x, %c, contracting_dims = [1] x [0]
    : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32> loc("model.py":1:2) // stablehlo.add %no
  // CHECK: @check.expect_eq{{.*}}foreign.mlir":18:3)
  check.expect_eq %d, %x : tensor<2x2xf32>
  return
}

// CHECK-LABEL: @quantized
func.func @quantized(%q: !codes) {
  // CHECK: stablehlo.dot_general {{.*}} -> tensor<2x2x!quant.uniform<i32:f32, 6.25e-02>>
  %0 = stablehlo.dot_general %q, %q, contracting_dims = [1] x [0] : (!codes, !codes) -> tensor<2x2x!quant.uniform<i32:f32, 0.0625>>
  return
}

// CHECK-LABEL: @sharded(%arg0: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
func.func @sharded(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<4xf32> {
  // CHECK: "sdy.manual_computation"
  %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>] manual_axes={"x"} (%shard: tensor<2xf32>) {
    // CHECK: stablehlo.negate
    %1 = stablehlo.negate %shard : tensor<2xf32>
    // CHECK: sdy.return
    sdy.return %1 : tensor<2xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK: stablehlo.composite "my.abs" {{.*}}decomposition = @absolute
  %2 = stablehlo.composite "my.abs" %0 {decomposition = @absolute} : (tensor<4xf32>) -> tensor<4xf32>
  %3 = call @absolute(%2) : (tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}

func.func private @absolute(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
