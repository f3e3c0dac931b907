// RUN: irkit-opt --expand-fft %s | FileCheck %s

// CHECK-LABEL: func @two_axes(
// CHECK: "flow.dispatch"({{.*}}@rfft_
// CHECK: "flow.dispatch"({{.*}}@fft_
// CHECK-NOT: stablehlo.fft
func.func @two_axes(%x: tensor<3x8xf32>) -> tensor<3x5xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = RFFT, length = [3, 8] : (tensor<3x8xf32>) -> tensor<3x5xcomplex<f32>>
  return %0 : tensor<3x5xcomplex<f32>>
}

// CHECK-LABEL: func @other(
// CHECK-NEXT: stablehlo.abs
// CHECK-NEXT: return
func.func @other(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
