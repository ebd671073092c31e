// Printed by release 1: hloreduce-opt --pass-pipeline=xla
module @jit_floats attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%arg0: tensor<3x40xf32>, %arg1: tensor<3x40xui8>) -> (tensor<3xf32> {jax.result_info = "result[0]"}, tensor<3xf32> {jax.result_info = "result[1]"}, tensor<3xi32> {jax.result_info = "result[2]"}, tensor<5xbf16> {jax.result_info = "result[3]"}, tensor<3xi32> {jax.result_info = "result[4]"}, tensor<1x5xf32> {jax.result_info = "result[5]"}) {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.constant dense<-0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%arg0 init: %2) across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
     reducer(%arg2: tensor<f32>, %arg3: tensor<f32>) {
      %4 = stablehlo.add %arg2, %arg3 : tensor<f32>
      %5 = stablehlo.compare NE, %arg2, %arg2 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.select %5, %arg2, %4 : tensor<i1>, tensor<f32>
      stablehlo.return %6 : tensor<f32>
    }
    %7 = stablehlo.reshape %3 : (tensor<3xf32>) -> tensor<3x1xf32>
    %8 = stablehlo.bitcast_convert %7 : (tensor<3x1xf32>) -> tensor<3x1xi32>
    %9 = stablehlo.constant dense<-2147483648> : tensor<3x1xi32>
    %10 = stablehlo.compare EQ, %8, %9 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi1>
    %11 = stablehlo.constant dense<0.000000e+00> : tensor<3x1xf32>
    %12 = stablehlo.select %10, %11, %7 : tensor<3x1xi1>, tensor<3x1xf32>
    %13 = stablehlo.reshape %12 : (tensor<3x1xf32>) -> tensor<3xf32>
    %14 = stablehlo.broadcast_in_dim %13, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
    %15 = stablehlo.constant dense<4.000000e+01> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
    %17 = stablehlo.divide %14, %16 : tensor<3x1xf32>
    %18 = stablehlo.broadcast_in_dim %17, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %19 = stablehlo.subtract %arg0, %18 : tensor<3x40xf32>
    %20 = stablehlo.multiply %19, %19 : tensor<3x40xf32>
    %21 = stablehlo.reduce(%20 init: %2) across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
     reducer(%arg4: tensor<f32>, %arg5: tensor<f32>) {
      %22 = stablehlo.add %arg4, %arg5 : tensor<f32>
      %23 = stablehlo.compare NE, %arg4, %arg4 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %24 = stablehlo.select %23, %arg4, %22 : tensor<i1>, tensor<f32>
      stablehlo.return %24 : tensor<f32>
    }
    %25 = stablehlo.reshape %21 : (tensor<3xf32>) -> tensor<3x1xf32>
    %26 = stablehlo.bitcast_convert %25 : (tensor<3x1xf32>) -> tensor<3x1xi32>
    %27 = stablehlo.compare EQ, %26, %9 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi1>
    %28 = stablehlo.select %27, %11, %25 : tensor<3x1xi1>, tensor<3x1xf32>
    %29 = stablehlo.reshape %28 : (tensor<3x1xf32>) -> tensor<3xf32>
    %30 = stablehlo.broadcast_in_dim %15, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %31 = stablehlo.divide %29, %30 : tensor<3xf32>
    %32 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %33 = stablehlo.bitcast_convert %arg0 : (tensor<3x40xf32>) -> tensor<3x40xi32>
    %34 = stablehlo.constant dense<31> : tensor<i32>
    %35 = stablehlo.broadcast_in_dim %34, dims = [] : (tensor<i32>) -> tensor<3x40xi32>
    %36 = stablehlo.shift_right_arithmetic %33, %35 : tensor<3x40xi32>
    %37 = stablehlo.constant dense<2147483647> : tensor<i32>
    %38 = stablehlo.broadcast_in_dim %37, dims = [] : (tensor<i32>) -> tensor<3x40xi32>
    %39 = stablehlo.and %36, %38 : tensor<3x40xi32>
    %40 = stablehlo.xor %33, %39 : tensor<3x40xi32>
    %41 = stablehlo.constant dense<-8388607> : tensor<i32>
    %42 = stablehlo.broadcast_in_dim %41, dims = [] : (tensor<i32>) -> tensor<3x40xi32>
    %43 = stablehlo.add %40, %42 : tensor<3x40xi32>
    %44 = stablehlo.constant dense<-2147483648> : tensor<i32>
    %45 = stablehlo.reduce(%43 init: %44) applies stablehlo.maximum across dimensions = [1] : (tensor<3x40xi32>, tensor<i32>) -> tensor<3xi32>
    %46 = stablehlo.reshape %45 : (tensor<3xi32>) -> tensor<3x1xi32>
    %47 = stablehlo.broadcast_in_dim %41, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
    %48 = stablehlo.subtract %46, %47 : tensor<3x1xi32>
    %49 = stablehlo.broadcast_in_dim %34, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
    %50 = stablehlo.shift_right_arithmetic %48, %49 : tensor<3x1xi32>
    %51 = stablehlo.broadcast_in_dim %37, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
    %52 = stablehlo.and %50, %51 : tensor<3x1xi32>
    %53 = stablehlo.xor %48, %52 : tensor<3x1xi32>
    %54 = stablehlo.bitcast_convert %53 : (tensor<3x1xi32>) -> tensor<3x1xf32>
    %55 = stablehlo.reshape %54 : (tensor<3x1xf32>) -> tensor<3xf32>
    %56 = stablehlo.broadcast_in_dim %32, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %57 = stablehlo.maximum %56, %55 : tensor<3xf32>
    %58 = stablehlo.is_finite %57 : (tensor<3xf32>) -> tensor<3xi1>
    %59 = stablehlo.broadcast_in_dim %1, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %60 = stablehlo.select %58, %57, %59 : tensor<3xi1>, tensor<3xf32>
    %61 = stablehlo.broadcast_in_dim %60, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
    %62 = stablehlo.broadcast_in_dim %61, dims = [0, 1] : (tensor<3x1xf32>) -> tensor<3x40xf32>
    %63 = stablehlo.subtract %arg0, %62 : tensor<3x40xf32>
    %64 = stablehlo.exponential %63 : tensor<3x40xf32>
    %65 = stablehlo.reduce(%64 init: %2) across dimensions = [1] : (tensor<3x40xf32>, tensor<f32>) -> tensor<3xf32>
     reducer(%arg6: tensor<f32>, %arg7: tensor<f32>) {
      %66 = stablehlo.add %arg6, %arg7 : tensor<f32>
      %67 = stablehlo.compare NE, %arg6, %arg6 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %68 = stablehlo.select %67, %arg6, %66 : tensor<i1>, tensor<f32>
      stablehlo.return %68 : tensor<f32>
    }
    %69 = stablehlo.reshape %65 : (tensor<3xf32>) -> tensor<3x1xf32>
    %70 = stablehlo.bitcast_convert %69 : (tensor<3x1xf32>) -> tensor<3x1xi32>
    %71 = stablehlo.compare EQ, %70, %9 : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi1>
    %72 = stablehlo.select %71, %11, %69 : tensor<3x1xi1>, tensor<3x1xf32>
    %73 = stablehlo.reshape %72 : (tensor<3x1xf32>) -> tensor<3xf32>
    %74 = stablehlo.abs %73 : tensor<3xf32>
    %75 = stablehlo.log %74 : tensor<3xf32>
    %76 = stablehlo.add %75, %60 : tensor<3xf32>
    %77 = stablehlo.iota dim = 1 : tensor<3x40xi32>
    %78:2 = stablehlo.reduce(%arg0 init: %32), (%77 init: %37) across dimensions = [1] : (tensor<3x40xf32>, tensor<3x40xi32>, tensor<f32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
     reducer(%arg8: tensor<f32>, %arg10: tensor<f32>) (%arg9: tensor<i32>, %arg11: tensor<i32>) {
      %79 = stablehlo.compare LT, %arg9, %arg11 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %80 = stablehlo.compare GE, %arg8, %arg10 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %81 = stablehlo.compare NE, %arg8, %arg8 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %82 = stablehlo.or %80, %81 : tensor<i1>
      %83 = stablehlo.compare GE, %arg10, %arg8 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %84 = stablehlo.compare NE, %arg10, %arg10 : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %85 = stablehlo.or %83, %84 : tensor<i1>
      %86 = stablehlo.not %85 : tensor<i1>
      %87 = stablehlo.select %79, %82, %86 : tensor<i1>, tensor<i1>
      %88 = stablehlo.select %87, %arg8, %arg10 : tensor<i1>, tensor<f32>
      %89 = stablehlo.select %87, %arg9, %arg11 : tensor<i1>, tensor<i32>
      stablehlo.return %88, %89 : tensor<f32>, tensor<i32>
    }
    %90 = stablehlo.reshape %78#0 : (tensor<3xf32>) -> tensor<3x1xf32>
    %91 = stablehlo.reshape %78#1 : (tensor<3xi32>) -> tensor<3x1xi32>
    %92 = stablehlo.broadcast_in_dim %32, dims = [] : (tensor<f32>) -> tensor<3x1xf32>
    %93 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<i32>) -> tensor<3x1xi32>
    %94 = stablehlo.compare GT, %92, %90, FLOAT : (tensor<3x1xf32>, tensor<3x1xf32>) -> tensor<3x1xi1>
    %95 = stablehlo.constant dense<false> : tensor<i1>
    %96 = stablehlo.broadcast_in_dim %95, dims = [] : (tensor<i1>) -> tensor<3x1xi1>
    %97 = stablehlo.or %94, %96 : tensor<3x1xi1>
    %98 = stablehlo.compare EQ, %92, %90, FLOAT : (tensor<3x1xf32>, tensor<3x1xf32>) -> tensor<3x1xi1>
    %99 = stablehlo.compare LT, %93, %91, SIGNED : (tensor<3x1xi32>, tensor<3x1xi32>) -> tensor<3x1xi1>
    %100 = stablehlo.and %98, %99 : tensor<3x1xi1>
    %101 = stablehlo.or %97, %100 : tensor<3x1xi1>
    %102 = stablehlo.select %101, %93, %91 : tensor<3x1xi1>, tensor<3x1xi32>
    %103 = stablehlo.reshape %102 : (tensor<3x1xi32>) -> tensor<3xi32>
    %104 = stablehlo.convert %arg0 : (tensor<3x40xf32>) -> tensor<3x40xbf16>
    %105 = stablehlo.bitcast_convert %104 : (tensor<3x40xbf16>) -> tensor<3x40xi16>
    %106 = stablehlo.constant dense<15> : tensor<i16>
    %107 = stablehlo.broadcast_in_dim %106, dims = [] : (tensor<i16>) -> tensor<3x40xi16>
    %108 = stablehlo.shift_right_arithmetic %105, %107 : tensor<3x40xi16>
    %109 = stablehlo.constant dense<32767> : tensor<i16>
    %110 = stablehlo.broadcast_in_dim %109, dims = [] : (tensor<i16>) -> tensor<3x40xi16>
    %111 = stablehlo.and %108, %110 : tensor<3x40xi16>
    %112 = stablehlo.xor %105, %111 : tensor<3x40xi16>
    %113 = stablehlo.constant dense<-127> : tensor<i16>
    %114 = stablehlo.broadcast_in_dim %113, dims = [] : (tensor<i16>) -> tensor<3x40xi16>
    %115 = stablehlo.add %112, %114 : tensor<3x40xi16>
    %116 = stablehlo.constant dense<-32768> : tensor<i16>
    %117 = stablehlo.reduce(%115 init: %116) applies stablehlo.maximum across dimensions = [0] : (tensor<3x40xi16>, tensor<i16>) -> tensor<40xi16>
    %118 = stablehlo.reshape %117 : (tensor<40xi16>) -> tensor<1x40xi16>
    %119 = stablehlo.broadcast_in_dim %113, dims = [] : (tensor<i16>) -> tensor<1x40xi16>
    %120 = stablehlo.subtract %118, %119 : tensor<1x40xi16>
    %121 = stablehlo.broadcast_in_dim %106, dims = [] : (tensor<i16>) -> tensor<1x40xi16>
    %122 = stablehlo.shift_right_arithmetic %120, %121 : tensor<1x40xi16>
    %123 = stablehlo.broadcast_in_dim %109, dims = [] : (tensor<i16>) -> tensor<1x40xi16>
    %124 = stablehlo.and %122, %123 : tensor<1x40xi16>
    %125 = stablehlo.xor %120, %124 : tensor<1x40xi16>
    %126 = stablehlo.bitcast_convert %125 : (tensor<1x40xi16>) -> tensor<1x40xbf16>
    %127 = stablehlo.reshape %126 : (tensor<1x40xbf16>) -> tensor<40xbf16>
    %128 = stablehlo.slice %127 [0:5] : (tensor<40xbf16>) -> tensor<5xbf16>
    %129 = stablehlo.convert %arg1 : (tensor<3x40xui8>) -> tensor<3x40xi32>
    %130 = stablehlo.reduce(%129 init: %0) applies stablehlo.add across dimensions = [1] : (tensor<3x40xi32>, tensor<i32>) -> tensor<3xi32>
    %131 = stablehlo.reshape %130 : (tensor<3xi32>) -> tensor<3x1xi32>
    %132 = stablehlo.reshape %131 : (tensor<3x1xi32>) -> tensor<3xi32>
    %133 = stablehlo.optimization_barrier %arg0 : tensor<3x40xf32>
    %134 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<f32>) -> tensor<1x1x5x1xf32>
    %135 = stablehlo.slice %133 [0:1, 0:33:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %136 = stablehlo.reshape %135 : (tensor<1x5xf32>) -> tensor<5xf32>
    %137 = stablehlo.broadcast_in_dim %136, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %138 = stablehlo.add %134, %137 : tensor<1x1x5x1xf32>
    %139 = stablehlo.slice %133 [0:1, 1:34:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %140 = stablehlo.reshape %139 : (tensor<1x5xf32>) -> tensor<5xf32>
    %141 = stablehlo.broadcast_in_dim %140, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %142 = stablehlo.add %138, %141 : tensor<1x1x5x1xf32>
    %143 = stablehlo.slice %133 [0:1, 2:35:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %144 = stablehlo.reshape %143 : (tensor<1x5xf32>) -> tensor<5xf32>
    %145 = stablehlo.broadcast_in_dim %144, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %146 = stablehlo.add %142, %145 : tensor<1x1x5x1xf32>
    %147 = stablehlo.slice %133 [0:1, 3:36:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %148 = stablehlo.reshape %147 : (tensor<1x5xf32>) -> tensor<5xf32>
    %149 = stablehlo.broadcast_in_dim %148, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %150 = stablehlo.add %146, %149 : tensor<1x1x5x1xf32>
    %151 = stablehlo.slice %133 [1:2, 0:33:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %152 = stablehlo.reshape %151 : (tensor<1x5xf32>) -> tensor<5xf32>
    %153 = stablehlo.broadcast_in_dim %152, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %154 = stablehlo.add %150, %153 : tensor<1x1x5x1xf32>
    %155 = stablehlo.slice %133 [1:2, 1:34:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %156 = stablehlo.reshape %155 : (tensor<1x5xf32>) -> tensor<5xf32>
    %157 = stablehlo.broadcast_in_dim %156, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %158 = stablehlo.add %154, %157 : tensor<1x1x5x1xf32>
    %159 = stablehlo.slice %133 [1:2, 2:35:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %160 = stablehlo.reshape %159 : (tensor<1x5xf32>) -> tensor<5xf32>
    %161 = stablehlo.broadcast_in_dim %160, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %162 = stablehlo.add %158, %161 : tensor<1x1x5x1xf32>
    %163 = stablehlo.slice %133 [1:2, 3:36:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %164 = stablehlo.reshape %163 : (tensor<1x5xf32>) -> tensor<5xf32>
    %165 = stablehlo.broadcast_in_dim %164, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %166 = stablehlo.add %162, %165 : tensor<1x1x5x1xf32>
    %167 = stablehlo.slice %133 [2:3, 0:33:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %168 = stablehlo.reshape %167 : (tensor<1x5xf32>) -> tensor<5xf32>
    %169 = stablehlo.broadcast_in_dim %168, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %170 = stablehlo.add %166, %169 : tensor<1x1x5x1xf32>
    %171 = stablehlo.slice %133 [2:3, 1:34:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %172 = stablehlo.reshape %171 : (tensor<1x5xf32>) -> tensor<5xf32>
    %173 = stablehlo.broadcast_in_dim %172, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %174 = stablehlo.add %170, %173 : tensor<1x1x5x1xf32>
    %175 = stablehlo.slice %133 [2:3, 2:35:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %176 = stablehlo.reshape %175 : (tensor<1x5xf32>) -> tensor<5xf32>
    %177 = stablehlo.broadcast_in_dim %176, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %178 = stablehlo.add %174, %177 : tensor<1x1x5x1xf32>
    %179 = stablehlo.slice %133 [2:3, 3:36:8] : (tensor<3x40xf32>) -> tensor<1x5xf32>
    %180 = stablehlo.reshape %179 : (tensor<1x5xf32>) -> tensor<5xf32>
    %181 = stablehlo.broadcast_in_dim %180, dims = [2] : (tensor<5xf32>) -> tensor<1x1x5x1xf32>
    %182 = stablehlo.add %178, %181 : tensor<1x1x5x1xf32>
    %183 = stablehlo.bitcast_convert %182 : (tensor<1x1x5x1xf32>) -> tensor<1x1x5x1xi32>
    %184 = stablehlo.constant dense<-2147483648> : tensor<1x1x5x1xi32>
    %185 = stablehlo.compare EQ, %183, %184 : (tensor<1x1x5x1xi32>, tensor<1x1x5x1xi32>) -> tensor<1x1x5x1xi1>
    %186 = stablehlo.constant dense<0.000000e+00> : tensor<1x1x5x1xf32>
    %187 = stablehlo.select %185, %186, %182 : tensor<1x1x5x1xi1>, tensor<1x1x5x1xf32>
    %188 = stablehlo.reshape %187 : (tensor<1x1x5x1xf32>) -> tensor<1x5xf32>
    return %31, %76, %103, %128, %132, %188 : tensor<3xf32>, tensor<3xf32>, tensor<3xi32>, tensor<5xbf16>, tensor<3xi32>, tensor<1x5xf32>
  }
}
