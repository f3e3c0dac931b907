// RUN: irkit-opt --dynamic-convolution %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: stablehlo.pad %arg0, %{{.*}}, low = [0, 1, 0], high = [0, 1, 0]
// CHECK: "linalg.generic"
// CHECK: arith.mulf
// CHECK-NOT: stablehlo.convolution
func.func @symbolic(%x: tensor<1x?x2xf32>, %k: tensor<3x2x2xf32>) -> tensor<1x?x2xf32> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x?x2xf32>, tensor<3x2x2xf32>) -> tensor<1x?x2xf32>
  return %r : tensor<1x?x2xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.convolution
// CHECK-NEXT: return
func.func @untouched(%x: tensor<1x2x2xf32>, %k: tensor<3x2x2xf32>) -> tensor<1x2x2xf32> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x2xf32>, tensor<3x2x2xf32>) -> tensor<1x2x2xf32>
  return %r : tensor<1x2x2xf32>
}
