// Each of the 16 ops of the two waves, for a consumer before, between and after them.
// RUN: irkit-opt --downgrade-stablehlo %s -o %t
// RUN: FileCheck %s --input-file=%t --check-prefixes=CHECK,DENSE1,DENSE2 --implicit-check-not='array<' --implicit-check-not='<{'
// RUN: irkit-opt --downgrade-stablehlo=consumer=pjrt-0.39 %s | cmp - %t
// RUN: irkit-opt --downgrade-stablehlo=consumer=pjrt-0.40 %s | FileCheck %s --check-prefixes=CHECK,ARRAY1,DENSE2
// RUN: irkit-opt --downgrade-stablehlo=consumer=jaxlib-0.4.23 %s | FileCheck %s --check-prefixes=CHECK,ARRAY1,DENSE2
// RUN: irkit-opt --downgrade-stablehlo=consumer=pjrt-0.41 %s | FileCheck %s --check-prefixes=CHECK,ARRAY1,ARRAY2 --implicit-check-not='<{'
// RUN: irkit-opt --downgrade-stablehlo=consumer=jaxlib-0.4.27 %s | FileCheck %s --check-prefixes=CHECK,ARRAY1,ARRAY2,PROPERTIES
// A second run changes nothing, in the same pipeline or on the output, and a later pass keeps the syntax.
// RUN: irkit-opt --downgrade-stablehlo --downgrade-stablehlo --symbol-dce %s | cmp - %t
// RUN: irkit-opt --downgrade-stablehlo %t | cmp - %t
// The output reads back as today's.
// RUN: irkit-opt %s -o %t.today
// RUN: irkit-opt %t | cmp - %t.today

// CHECK-LABEL: func.func @first_wave(
func.func @first_wave(%x: tensor<4x2xf32>, %i: tensor<i32>, %v: tensor<f32>) {
  // DENSE1: broadcast_sizes = dense<[3]> : tensor<1xi64>
  // ARRAY1: broadcast_sizes = array<i64: 3>
  // PROPERTIES-SAME: }> :
  %0 = stablehlo.broadcast %x, sizes = [3] : (tensor<4x2xf32>) -> tensor<3x4x2xf32>
  // DENSE1: slice_sizes = dense<[2, 1]> : tensor<2xi64>
  // ARRAY1: slice_sizes = array<i64: 2, 1>
  %1 = stablehlo.dynamic_slice %x, %i, %i, sizes = [2, 1] : (tensor<4x2xf32>, tensor<i32>, tensor<i32>) -> tensor<2x1xf32>
  // DENSE1: fft_length = dense<[2]> : tensor<1xi64>
  // ARRAY1: fft_length = array<i64: 2>
  %2 = stablehlo.fft %x, type = RFFT, length = [2] : (tensor<4x2xf32>) -> tensor<4x2xcomplex<f32>>
  // DENSE1: edge_padding_high = dense<[0, 2]> : tensor<2xi64>, edge_padding_low = dense<[-1, 0]> : tensor<2xi64>, interior_padding = dense<[0, 1]> : tensor<2xi64>
  // ARRAY1: edge_padding_high = array<i64: 0, 2>, edge_padding_low = array<i64: -1, 0>, interior_padding = array<i64: 0, 1>
  %3 = stablehlo.pad %x, %v, low = [-1, 0], high = [0, 2], interior = [0, 1] : (tensor<4x2xf32>, tensor<f32>) -> tensor<3x5xf32>
  // DENSE1: "stablehlo.reverse"(%arg0) {dimensions = dense<[1]> : tensor<1xi64>}
  // ARRAY1: dimensions = array<i64: 1>
  %4 = stablehlo.reverse %x, dims = [1] : tensor<4x2xf32>
  // DENSE1: limit_indices = dense<[4, 2]> : tensor<2xi64>, start_indices = dense<[1, 0]> : tensor<2xi64>, strides = dense<[2, 1]> : tensor<2xi64>
  // ARRAY1: limit_indices = array<i64: 4, 2>, start_indices = array<i64: 1, 0>, strides = array<i64: 2, 1>
  %5 = stablehlo.slice %x [1:4:2, 0:2] : (tensor<4x2xf32>) -> tensor<2x2xf32>
  // DENSE1: permutation = dense<[1, 0]> : tensor<2xi64>
  // ARRAY1: permutation = array<i64: 1, 0>
  %6 = stablehlo.transpose %x, dims = [1, 0] : (tensor<4x2xf32>) -> tensor<2x4xf32>
  return
}

// CHECK-LABEL: func.func @second_wave(
func.func @second_wave(%x: tensor<1x4x1xf32>, %k: tensor<2x1x1xf32>, %v: tensor<f32>, %n: tensor<3xi32>, %p: tensor<1x2xi32>) {
  // DENSE2: broadcast_dimensions = dense<> : tensor<0xi64>
  // ARRAY2: broadcast_dimensions = array<i64>
  %0 = stablehlo.broadcast_in_dim %v, dims = [] : (tensor<f32>) -> tensor<1x2x1xf32>
  // DENSE2: broadcast_dimensions = dense<[0, 1, 2]> : tensor<3xi64>, known_expanding_dimensions = dense<[0]> : tensor<1xi64>, known_nonexpanding_dimensions = dense<[1]> : tensor<1xi64>
  // ARRAY2: broadcast_dimensions = array<i64: 0, 1, 2>, known_expanding_dimensions = array<i64: 0>, known_nonexpanding_dimensions = array<i64: 1>
  %1 = stablehlo.dynamic_broadcast_in_dim %x, %n, dims = [0, 1, 2] {known_expanding_dimensions = array<i64: 0>, known_nonexpanding_dimensions = array<i64: 1>} : (tensor<1x4x1xf32>, tensor<3xi32>) -> tensor<?x4x?xf32>
  // DENSE2: "stablehlo.convolution"{{.*}} lhs_dilation = dense<[1]> : tensor<1xi64>, rhs_dilation = dense<[1]> : tensor<1xi64>, window_reversal = dense<[false]> : tensor<1xi1>, window_strides = dense<[2]> : tensor<1xi64>
  // ARRAY2: "stablehlo.convolution"{{.*}} lhs_dilation = array<i64: 1>, rhs_dilation = array<i64: 1>, window_reversal = array<i1: false>, window_strides = array<i64: 2>
  %2 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
  // DENSE2: "stablehlo.dynamic_conv"{{.*}} window_reversal = dense<[false]> : tensor<1xi1>, window_strides = dense<[2]> : tensor<1xi64>
  // ARRAY2: "stablehlo.dynamic_conv"{{.*}} window_reversal = array<i1: false>, window_strides = array<i64: 2>
  %3 = "stablehlo.dynamic_conv"(%x, %k, %p) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, window_reversal = array<i1: false>, window_strides = array<i64: 2>, batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x1xf32>, tensor<2x1x1xf32>, tensor<1x2xi32>) -> tensor<1x?x1xf32>
  // DENSE2: slice_sizes = dense<[1, 1, 1]> : tensor<3xi64>
  // ARRAY2: slice_sizes = array<i64: 1, 1, 1>
  %4 = "stablehlo.gather"(%x, %n) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1, 2], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1, 1>} : (tensor<1x4x1xf32>, tensor<3xi32>) -> tensor<3xf32>
  // CHECK: "stablehlo.map"
  // DENSE2: }) {dimensions = dense<[0]> : tensor<1xi64>}
  // ARRAY2: dimensions = array<i64: 0>
  %5 = "stablehlo.map"(%n) ({
  ^bb0(%a: tensor<i32>):
    stablehlo.return %a : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<3xi32>) -> tensor<3xi32>
  // CHECK: "stablehlo.reduce"
  // DENSE2: }) {dimensions = dense<[0, 2]> : tensor<2xi64>}
  // ARRAY2: dimensions = array<i64: 0, 2>
  %6 = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0, 2] : (tensor<1x4x1xf32>, tensor<f32>) -> tensor<4xf32>
  // DENSE2: base_dilations = dense<[1]> : tensor<1xi64>, window_dilations = dense<[1]> : tensor<1xi64>, window_dimensions = dense<[3]> : tensor<1xi64>, window_strides = dense<[2]> : tensor<1xi64>
  // ARRAY2: base_dilations = array<i64: 1>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 3>, window_strides = array<i64: 2>
  %7 = "stablehlo.reduce_window"(%6, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) {base_dilations = array<i64: 1>, window_dilations = array<i64: 1>, window_dimensions = array<i64: 3>, window_strides = array<i64: 2>} : (tensor<4xf32>, tensor<f32>) -> tensor<1xf32>
  // CHECK: "stablehlo.select_and_scatter"
  // DENSE2: }) {window_dimensions = dense<[3]> : tensor<1xi64>, window_strides = dense<[2]> : tensor<1xi64>}
  // ARRAY2: window_dimensions = array<i64: 3>, window_strides = array<i64: 2>
  %8 = "stablehlo.select_and_scatter"(%6, %7, %v) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) {window_dimensions = array<i64: 3>, window_strides = array<i64: 2>} : (tensor<4xf32>, tensor<1xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: func.func @nested(
func.func @nested(%x: tensor<2xf32>, %i: tensor<i32>) -> tensor<2xf32> {
  %0 = "stablehlo.case"(%i) ({
    %1 = "stablehlo.case"(%i) ({
      // DENSE1: "stablehlo.reverse"(%arg0) {dimensions = dense<[0]> : tensor<1xi64>}
      %2 = stablehlo.reverse %x, dims = [0] : tensor<2xf32>
      stablehlo.return %2 : tensor<2xf32>
    }) : (tensor<i32>) -> tensor<2xf32>
    stablehlo.return %1 : tensor<2xf32>
  }) : (tensor<i32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
