// RUN: hloreduce-opt %s --inline > %t
// RUN: filecheck %s < %t
// RUN: not grep -e @twice -e @unused %t

// CHECK-LABEL: func.func @calls
// CHECK-SAME:    (%[[X:.*]]: tensor<4xf32>)
// CHECK-NEXT:    %[[A:.*]] = stablehlo.add %[[X]], %[[X]]
// CHECK-NEXT:    %[[B:.*]] = stablehlo.add %[[A]], %[[A]]
// CHECK-NEXT:    return %[[B]]
func.func @calls(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = func.call @twice(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %b = "stablehlo.composite"(%a) {name = "my.double", decomposition = @twice} : (tensor<4xf32>) -> tensor<4xf32>
  return %b : tensor<4xf32>
}

// CHECK-LABEL: func.func @negative_pinned_call
// CHECK-NEXT:    call @on_host
// CHECK:       func.func private @on_host
func.func @negative_pinned_call(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = func.call @on_host(%x) {mhlo.frontend_attributes = {_xla_compute_type = "host"}} : (tensor<4xf32>) -> tensor<4xf32>
  return %a : tensor<4xf32>
}

func.func private @on_host(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

func.func private @unused() {
  return
}
