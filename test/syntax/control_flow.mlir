// RUN: hloreduce-run %s | FileCheck --match-full-lines %s

// CHECK-LABEL: EXEC @while_over_a_tuple
// CHECK-NEXT: f32=24
func @while_over_a_tuple() -> tensor<f32> {
  %zero = constant dense<0> : tensor<i32>
  %start = constant dense<3.0> : tensor<f32>
  %state = "xla_hlo.tuple"(%zero, %start) : (tensor<i32>, tensor<f32>) -> tuple<tensor<i32>, tensor<f32>>
  %end = "xla_hlo.while"(%state) ({
  ^bb0(%s: tuple<tensor<i32>, tensor<f32>>):
    %i = "xla_hlo.get_tuple_element"(%s) {index = 0 : i32} : (tuple<tensor<i32>, tensor<f32>>) -> tensor<i32>
    %three = constant dense<3> : tensor<i32>
    %more = "xla_hlo.compare"(%i, %three) {comparison_direction = "LT"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "xla_hlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%s: tuple<tensor<i32>, tensor<f32>>):
    %i = "xla_hlo.get_tuple_element"(%s) {index = 0 : i32} : (tuple<tensor<i32>, tensor<f32>>) -> tensor<i32>
    %x = "xla_hlo.get_tuple_element"(%s) {index = 1 : i32} : (tuple<tensor<i32>, tensor<f32>>) -> tensor<f32>
    %one = constant dense<1> : tensor<i32>
    %j = xla_hlo.add %i, %one : tensor<i32>
    %y = xla_hlo.add %x, %x : tensor<f32>
    %next = "xla_hlo.tuple"(%j, %y) : (tensor<i32>, tensor<f32>) -> tuple<tensor<i32>, tensor<f32>>
    "xla_hlo.return"(%next) : (tuple<tensor<i32>, tensor<f32>>) -> ()
  }) : (tuple<tensor<i32>, tensor<f32>>) -> tuple<tensor<i32>, tensor<f32>>
  %x = "xla_hlo.get_tuple_element"(%end) {index = 1 : i32} : (tuple<tensor<i32>, tensor<f32>>) -> tensor<f32>
  return %x : tensor<f32>
}

// CHECK-LABEL: EXEC @branches_with_arguments
// CHECK-NEXT: i32=-5
func @branches_with_arguments() -> tensor<i32> {
  %no = iree.unfoldable_constant dense<false> : tensor<i1>
  %two = constant dense<2> : tensor<i32>
  %five = constant dense<5> : tensor<i32>
  %r = "xla_hlo.conditional"(%no, %two, %five) ({
  ^bb0(%a: tensor<i32>):
    "xla_hlo.return"(%a) : (tensor<i32>) -> ()
  }, {
  ^bb0(%a: tensor<i32>):
    %b = "xla_hlo.neg"(%a) : (tensor<i32>) -> tensor<i32>
    "xla_hlo.return"(%b) : (tensor<i32>) -> ()
  }) : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}

// Euclid's algorithm by subtraction. The swap in ^swap needs both block arguments to change at once.
// CHECK-LABEL: EXEC @blocks
// CHECK-NEXT: i32=6
func @blocks() -> tensor<i32> {
  %a = iree.unfoldable_constant dense<18> : tensor<i32>
  %b = iree.unfoldable_constant dense<48> : tensor<i32>
  br ^test(%a, %b : tensor<i32>, tensor<i32>)
^test(%x: tensor<i32>, %y: tensor<i32>):
  %same = "xla_hlo.compare"(%x, %y) {comparison_direction = "EQ"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %difference = xla_hlo.sub %x, %y : tensor<i32>
  %stop = extract_element %same[] : tensor<i1>
  cond_br %stop, ^done(%x : tensor<i32>), ^swap
^swap:
  %less = "xla_hlo.compare"(%x, %y) {comparison_direction = "LT"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %flip = extract_element %less[] : tensor<i1>
  cond_br %flip, ^test(%y, %x : tensor<i32>, tensor<i32>), ^test(%difference, %y : tensor<i32>, tensor<i32>)
^done(%divisor: tensor<i32>):
  return %divisor : tensor<i32>
}

// -----

// CHECK-LABEL: EXEC @blocks_with_foreign_syntax
// CHECK-NEXT: 2xi32=4 3
func.func @blocks_with_foreign_syntax() -> tensor<2xi32> {
  %v = util.unfoldable_constant dense<[3, 4]> : tensor<2xi32>
  %yes = util.unfoldable_constant dense<true> : tensor<i1>
  %flip = tensor.extract %yes[] : tensor<i1>
  cf.cond_br %flip, ^flipped, ^kept
^flipped:
  %w = stablehlo.reverse %v, dims = [0] : tensor<2xi32>
  return %w : tensor<2xi32>
^kept:
  return %v : tensor<2xi32>
}

// CHECK-LABEL: EXEC @hidden_sizes
// CHECK-NEXT: 2xi32=-3 -4
func.func @hidden_sizes() -> tensor<2xi32> {
  %v = flow.tensor.dynamic_constant dense<[3, 4]> : tensor<2xi32> -> tensor<?xi32>
  %w = stablehlo.negate %v : tensor<?xi32>
  %r = tensor.cast %w : tensor<?xi32> to tensor<2xi32>
  return %r : tensor<2xi32>
}

// -----

module {
  flow.variable @total mutable dense<10> : tensor<i32>

  // CHECK-LABEL: EXEC @double_the_variable
  // CHECK-NEXT: i32=20
  func @double_the_variable() -> tensor<i32> {
    %old = flow.variable.load @total : tensor<i32>
    %new = xla_hlo.add %old, %old : tensor<i32>
    flow.variable.store %new, @total : tensor<i32>
    %again = flow.variable.load @total : tensor<i32>
    return %again : tensor<i32>
  }

  // CHECK-LABEL: EXEC @variables_start_afresh
  // CHECK-NEXT: i32=10
  func @variables_start_afresh() -> tensor<i32> {
    %value = flow.variable.load @total : tensor<i32>
    return %value : tensor<i32>
  }
}

// -----

!state = tuple<tensor<i32>, tensor<2xf32>>

// CHECK-LABEL: EXEC @blocks_that_pass_a_tuple
// CHECK-NEXT: f32=12
func @blocks_that_pass_a_tuple() -> tensor<f32> {
  %two = iree.unfoldable_constant dense<2> : tensor<i32>
  %one = constant dense<1> : tensor<i32>
  %zero = constant dense<0.0> : tensor<f32>
  %row = constant dense<[1.0, 2.0]> : tensor<2xf32>
  %first = "xla_hlo.tuple"(%two, %row) : (tensor<i32>, tensor<2xf32>) -> !state
  br ^loop(%first : !state)
^loop(%state: !state):
  %n = "xla_hlo.get_tuple_element"(%state) {index = 0 : i32} : (!state) -> tensor<i32>
  %x = "xla_hlo.get_tuple_element"(%state) {index = 1 : i32} : (!state) -> tensor<2xf32>
  %m = xla_hlo.sub %n, %one : tensor<i32>
  %y = xla_hlo.add %x, %x : tensor<2xf32>
  %next = "xla_hlo.tuple"(%m, %y) : (tensor<i32>, tensor<2xf32>) -> !state
  %more = "xla_hlo.compare"(%n, %one) {comparison_direction = "GT"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %again = extract_element %more[] : tensor<i1>
  cond_br %again, ^loop(%next : !state), ^done
^done:
  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}
