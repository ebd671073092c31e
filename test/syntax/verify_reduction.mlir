// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @load_past_the_end(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      // expected-error@+1 {{this view reaches element 32, but tensor<4x8xf32> has 32}}
      %e = hloreduce.load %x, offset = 1, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @negative_stride(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      // expected-error@+1 {{none of them negative}}
      %e = hloreduce.load %x, offset = 7, strides = [8, -1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @too_few_strides(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      // expected-error@+1 {{a view needs an offset and 2 strides}}
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @finish_moves_along_a_reduced_axis(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      // expected-error@+1 {{in finish, the strides of the reduced axes must be 0}}
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @finish_runs_even_if_nothing_is_reduced(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 0], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      // expected-error@+1 {{this view reaches element 3, but tensor<f32> has 1}}
      %e = hloreduce.load %zero, offset = 0, strides = [1, 0] : tensor<f32>
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @capture(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      // expected-error@+1 {{combine may reach a value outside it only through 'hloreduce.load'}}
      stablehlo.return %zero : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @signature(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{combine must take (tensor<f32>, tensor<f32>), not (tensor<f32>)}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @result_size(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{a result must have 4 elements, one for each kept point}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<3xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @result_element(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{finish must return (tensor<f64>), not (tensor<f32>)}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf64>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @dimensions(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the dimensions [1, 0] must ascend}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1, 0] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @negative_size(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{must not be negative}}
  %r = hloreduce.reduction sizes = [4, -8], dimensions = [1] -> (tensor<4xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @order(%x: tensor<4x8xf32>, %zero: tensor<f32>) {
  // expected-error@+1 {{the order of a stage is any, kept or fold}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4xf32>)
    stage order = loose, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @load_outside(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{must stand directly in a region of 'hloreduce.reduction'}}
  %e = hloreduce.load %x, offset = 0, strides = [] : tensor<4x8xf32>
  return
}

// -----

func.func @emitted_result_too_small(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{a result must have 32 elements}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [] -> (tensor<4xf32>)
    emit() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    }
  return
}

// -----

func.func @emit_takes_what_no_stage_gives(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{emit must take (), not (tensor<f32>)}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [] -> (tensor<4x8xf32>)
    emit(%s: tensor<f32>) {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    }
  return
}

// -----

func.func @emit_of_another_type(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{emit must return (tensor<i32>), not (tensor<f32>)}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [] -> (tensor<4x8xi32>)
    emit() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    }
  return
}

// -----

func.func @dimensions_with_no_stage(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{a reduction with no stage reduces no dimensions}}
  %r = hloreduce.reduction sizes = [4, 8], dimensions = [1] -> (tensor<4x8xf32>)
    emit() {
      %e = hloreduce.load %x, offset = 0, strides = [8, 1] : tensor<4x8xf32>
      stablehlo.return %e : tensor<f32>
    }
  return
}
