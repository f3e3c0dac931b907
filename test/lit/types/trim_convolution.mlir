// RUN: irkit-opt --trim-convolution %s | FileCheck %s

// CHECK-LABEL: func @one_window(
// CHECK-NEXT: pad = {{\[\[}}0, -1]]
func.func @one_window(%x: tensor<1x8x1xf32>, %k: tensor<7x1x1xf32>) -> tensor<1x1x1xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x1xf32>, tensor<7x1x1xf32>) -> tensor<1x1x1xf32>
  return %0 : tensor<1x1x1xf32>
}

// CHECK-LABEL: func @two_windows(
// CHECK-NOT: pad =
func.func @two_windows(%x: tensor<1x10x1xf32>, %k: tensor<7x1x1xf32>) -> tensor<1x2x1xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x10x1xf32>, tensor<7x1x1xf32>) -> tensor<1x2x1xf32>
  return %0 : tensor<1x2x1xf32>
}
