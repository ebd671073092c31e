// RUN: hloreduce-opt %s --split-input-file --verify-diagnostics

func.func @scan_off_the_box(%x: tensor<8xf32>) {
  // expected-error@+1 {{a scan is "forward" or "reverse", along an axis of the box}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {scan = "forward", scan_dimension = 1 : i64} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @scan_with_windows(%x: tensor<8xf32>) {
  // expected-error@+1 {{a scan has no windows}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {scan = "forward", scan_dimension = 0 : i64, extents = array<i64: 8>} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @scan_that_reduces(%x: tensor<8xf32>) {
  // expected-error@+1 {{a scan or a window has one stage, and reduces no dimensions}}
  %r = hloreduce.reduction sizes = [8], dimensions = [0] {scan = "forward", scan_dimension = 0 : i64} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @windows_incomplete(%x: tensor<8xf32>) {
  // expected-error@+1 {{windows need extents, window_dimensions}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {extents = array<i64: 8>} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @no_stride(%x: tensor<8xf32>) {
  // expected-error@+1 {{must be positive}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {extents = array<i64: 8>, window_dimensions = array<i64: 2>, window_strides = array<i64: 0>, window_dilations = array<i64: 1>, base_dilations = array<i64: 1>, padding_low = array<i64: 0>} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @far_apart(%x: tensor<8xf32>) {
  // expected-error@+1 {{must cover fewer than 2^56 places}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {extents = array<i64: 8>, window_dimensions = array<i64: 2>, window_strides = array<i64: 1152921504606846976>, window_dilations = array<i64: 1>, base_dilations = array<i64: 1>, padding_low = array<i64: 0>} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @long_fold(%x: tensor<8xf32>) {
  // expected-error@+1 {{a window of order fold has at most 256 places}}
  %r = hloreduce.reduction sizes = [8], dimensions = [] {extents = array<i64: 8>, window_dimensions = array<i64: 300>, window_strides = array<i64: 1>, window_dilations = array<i64: 1>, base_dilations = array<i64: 1>, padding_low = array<i64: 0>} -> (tensor<8xf32>)
    stage order = fold, identity = [dense<0.0> : tensor<f32>]
    map() {
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}

// -----

func.func @extent_past_the_end(%x: tensor<8xf32>) {
  %r = hloreduce.reduction sizes = [8], dimensions = [] {extents = array<i64: 9>, window_dimensions = array<i64: 2>, window_strides = array<i64: 1>, window_dilations = array<i64: 1>, base_dilations = array<i64: 1>, padding_low = array<i64: 0>} -> (tensor<8xf32>)
    stage order = any, identity = [dense<0.0> : tensor<f32>]
    map() {
      // expected-error@+1 {{this view reaches element 8}}
      %e = hloreduce.load %x, offset = 0, strides = [1] : tensor<8xf32>
      stablehlo.return %e : tensor<f32>
    } combine(%a: tensor<f32>, %b: tensor<f32>) {
      stablehlo.return %a : tensor<f32>
    } finish(%s: tensor<f32>) {
      stablehlo.return %s : tensor<f32>
    }
  return
}
