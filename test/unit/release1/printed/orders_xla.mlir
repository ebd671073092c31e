// Printed by release 1: hloreduce-opt --pass-pipeline=xla
module {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32>, tensor<3xui8>, tensor<3xui8>) {
    %0 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %1 = stablehlo.constant dense<0> : tensor<ui8>
    %2 = stablehlo.iota dim = 1 : tensor<3x40xi32>
    %3 = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<i32>) -> tensor<3x40xi32>
    %5 = stablehlo.compare EQ, %2, %4 : (tensor<3x40xi32>, tensor<3x40xi32>) -> tensor<3x40xi1>
    %6 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<3x40xf32>
    %7 = stablehlo.subtract %6, %arg0 : tensor<3x40xf32>
    %8 = stablehlo.select %5, %7, %arg0 : tensor<3x40xi1>, tensor<3x40xf32>
    %9 = stablehlo.constant dense<true> : tensor<i1>
    %10 = stablehlo.broadcast_in_dim %9, dims = [] : (tensor<i1>) -> tensor<3x40xi1>
    %11 = stablehlo.transpose %8, dims = [1, 0] : (tensor<3x40xf32>) -> tensor<40x3xf32>
    %12 = stablehlo.transpose %10, dims = [1, 0] : (tensor<3x40xi1>) -> tensor<40x3xi1>
    %13 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [] : (tensor<f32>) -> tensor<1x3xf32>
    %15 = stablehlo.constant dense<false> : tensor<i1>
    %16 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<i1>) -> tensor<1x3xi1>
    %17:3 = "stablehlo.while"(%3, %14, %16) ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<1x3xf32>, %arg4: tensor<1x3xi1>):
      %18 = stablehlo.constant dense<40> : tensor<i32>
      %19 = stablehlo.compare LT, %arg2, %18 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %19 : tensor<i1>
    }, {
    ^bb0(%arg5: tensor<i32>, %arg6: tensor<1x3xf32>, %arg7: tensor<1x3xi1>):
      %20 = stablehlo.constant dense<0> : tensor<i32>
      %21 = "stablehlo.dynamic_slice"(%11, %arg5, %20) {slice_sizes = array<i64: 1, 3>} : (tensor<40x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x3xf32>
      %22 = "stablehlo.dynamic_slice"(%12, %arg5, %20) {slice_sizes = array<i64: 1, 3>} : (tensor<40x3xi1>, tensor<i32>, tensor<i32>) -> tensor<1x3xi1>
      %23 = stablehlo.constant dense<1> : tensor<i32>
      %24 = stablehlo.add %arg5, %23 : tensor<i32>
      %25 = stablehlo.subtract %arg6, %21 : tensor<1x3xf32>
      %26 = stablehlo.select %22, %25, %arg6 : tensor<1x3xi1>, tensor<1x3xf32>
      %27 = stablehlo.select %arg7, %26, %21 : tensor<1x3xi1>, tensor<1x3xf32>
      %28 = stablehlo.or %arg7, %22 : tensor<1x3xi1>
      stablehlo.return %24, %27, %28 : tensor<i32>, tensor<1x3xf32>, tensor<1x3xi1>
    }) : (tensor<i32>, tensor<1x3xf32>, tensor<1x3xi1>) -> (tensor<i32>, tensor<1x3xf32>, tensor<1x3xi1>)
    %29 = stablehlo.reshape %17#1 : (tensor<1x3xf32>) -> tensor<3x1xf32>
    %30 = stablehlo.reshape %29 : (tensor<3x1xf32>) -> tensor<3xf32>
    %31 = stablehlo.transpose %arg1, dims = [1, 0] : (tensor<3x40xui8>) -> tensor<40x3xui8>
    %32 = stablehlo.slice %31 [0:39:2, 0:3] : (tensor<40x3xui8>) -> tensor<20x3xui8>
    %33 = stablehlo.slice %12 [0:39:2, 0:3] : (tensor<40x3xi1>) -> tensor<20x3xi1>
    %34 = stablehlo.slice %31 [1:40:2, 0:3] : (tensor<40x3xui8>) -> tensor<20x3xui8>
    %35 = stablehlo.slice %12 [1:40:2, 0:3] : (tensor<40x3xi1>) -> tensor<20x3xi1>
    %36 = stablehlo.select %35, %34, %32 : tensor<20x3xi1>, tensor<20x3xui8>
    %37 = stablehlo.select %33, %36, %34 : tensor<20x3xi1>, tensor<20x3xui8>
    %38 = stablehlo.or %33, %35 : tensor<20x3xi1>
    %39:2 = stablehlo.optimization_barrier %37, %38 : tensor<20x3xui8>, tensor<20x3xi1>
    %40 = stablehlo.slice %39#0 [0:19:2, 0:3] : (tensor<20x3xui8>) -> tensor<10x3xui8>
    %41 = stablehlo.slice %39#1 [0:19:2, 0:3] : (tensor<20x3xi1>) -> tensor<10x3xi1>
    %42 = stablehlo.slice %39#0 [1:20:2, 0:3] : (tensor<20x3xui8>) -> tensor<10x3xui8>
    %43 = stablehlo.slice %39#1 [1:20:2, 0:3] : (tensor<20x3xi1>) -> tensor<10x3xi1>
    %44 = stablehlo.select %43, %42, %40 : tensor<10x3xi1>, tensor<10x3xui8>
    %45 = stablehlo.select %41, %44, %42 : tensor<10x3xi1>, tensor<10x3xui8>
    %46 = stablehlo.or %41, %43 : tensor<10x3xi1>
    %47:2 = stablehlo.optimization_barrier %45, %46 : tensor<10x3xui8>, tensor<10x3xi1>
    %48 = stablehlo.slice %47#0 [0:9:2, 0:3] : (tensor<10x3xui8>) -> tensor<5x3xui8>
    %49 = stablehlo.slice %47#1 [0:9:2, 0:3] : (tensor<10x3xi1>) -> tensor<5x3xi1>
    %50 = stablehlo.slice %47#0 [1:10:2, 0:3] : (tensor<10x3xui8>) -> tensor<5x3xui8>
    %51 = stablehlo.slice %47#1 [1:10:2, 0:3] : (tensor<10x3xi1>) -> tensor<5x3xi1>
    %52 = stablehlo.select %51, %50, %48 : tensor<5x3xi1>, tensor<5x3xui8>
    %53 = stablehlo.select %49, %52, %50 : tensor<5x3xi1>, tensor<5x3xui8>
    %54 = stablehlo.or %49, %51 : tensor<5x3xi1>
    %55:2 = stablehlo.optimization_barrier %53, %54 : tensor<5x3xui8>, tensor<5x3xi1>
    %56 = stablehlo.slice %55#0 [4:5, 0:3] : (tensor<5x3xui8>) -> tensor<1x3xui8>
    %57 = stablehlo.slice %55#1 [4:5, 0:3] : (tensor<5x3xi1>) -> tensor<1x3xi1>
    %58 = stablehlo.slice %55#0 [0:3:2, 0:3] : (tensor<5x3xui8>) -> tensor<2x3xui8>
    %59 = stablehlo.slice %55#1 [0:3:2, 0:3] : (tensor<5x3xi1>) -> tensor<2x3xi1>
    %60 = stablehlo.slice %55#0 [1:4:2, 0:3] : (tensor<5x3xui8>) -> tensor<2x3xui8>
    %61 = stablehlo.slice %55#1 [1:4:2, 0:3] : (tensor<5x3xi1>) -> tensor<2x3xi1>
    %62 = stablehlo.select %61, %60, %58 : tensor<2x3xi1>, tensor<2x3xui8>
    %63 = stablehlo.select %59, %62, %60 : tensor<2x3xi1>, tensor<2x3xui8>
    %64 = stablehlo.or %59, %61 : tensor<2x3xi1>
    %65:2 = stablehlo.optimization_barrier %63, %64 : tensor<2x3xui8>, tensor<2x3xi1>
    %66 = stablehlo.slice %65#0 [0:1:2, 0:3] : (tensor<2x3xui8>) -> tensor<1x3xui8>
    %67 = stablehlo.slice %65#1 [0:1:2, 0:3] : (tensor<2x3xi1>) -> tensor<1x3xi1>
    %68 = stablehlo.slice %65#0 [1:2:2, 0:3] : (tensor<2x3xui8>) -> tensor<1x3xui8>
    %69 = stablehlo.slice %65#1 [1:2:2, 0:3] : (tensor<2x3xi1>) -> tensor<1x3xi1>
    %70 = stablehlo.select %69, %68, %66 : tensor<1x3xi1>, tensor<1x3xui8>
    %71 = stablehlo.select %67, %70, %68 : tensor<1x3xi1>, tensor<1x3xui8>
    %72 = stablehlo.or %67, %69 : tensor<1x3xi1>
    %73:2 = stablehlo.optimization_barrier %71, %72 : tensor<1x3xui8>, tensor<1x3xi1>
    %74 = stablehlo.select %57, %56, %73#0 : tensor<1x3xi1>, tensor<1x3xui8>
    %75 = stablehlo.select %73#1, %74, %56 : tensor<1x3xi1>, tensor<1x3xui8>
    %76 = stablehlo.reshape %75 : (tensor<1x3xui8>) -> tensor<3x1xui8>
    %77 = stablehlo.reshape %76 : (tensor<3x1xui8>) -> tensor<3xui8>
    %78 = "stablehlo.concatenate"(%arg1, %arg1) {dimension = 1 : i64} : (tensor<3x40xui8>, tensor<3x40xui8>) -> tensor<3x80xui8>
    %79 = stablehlo.reduce(%78 init: %1) applies stablehlo.add across dimensions = [1] : (tensor<3x80xui8>, tensor<ui8>) -> tensor<3xui8>
    %80 = stablehlo.reshape %79 : (tensor<3xui8>) -> tensor<3x1xui8>
    %81 = stablehlo.reshape %80 : (tensor<3x1xui8>) -> tensor<3xui8>
    return %30, %77, %81 : tensor<3xf32>, tensor<3xui8>, tensor<3xui8>
  }
}
