// RUN: irkit-opt --isolate-strided %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: irkit-opt --isolate-strided=targets=cuda %s | FileCheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: func @strided(
// CHECK: %[[COPY:.*]] = "iree_tensor_ext.compute_barrier.start"
// CHECK: stablehlo.reverse %[[COPY]]
func.func @strided(%x: tensor<8xf32>) -> tensor<4xf32> {
  %part = stablehlo.slice %x [0:8:2] : (tensor<8xf32>) -> tensor<4xf32>
  %0 = stablehlo.reverse %part, dims = [0] : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @contiguous(
// CHECK-NOT: "iree_tensor_ext.compute_barrier.start"
func.func @contiguous(%x: tensor<8xf32>) -> tensor<4xf32> {
  %part = stablehlo.slice %x [2:6] : (tensor<8xf32>) -> tensor<4xf32>
  %0 = stablehlo.reverse %part, dims = [0] : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @rows_with_gaps(
// CPU-NOT: "iree_tensor_ext.compute_barrier.start"
// GPU: "iree_tensor_ext.compute_barrier.start"
func.func @rows_with_gaps(%x: tensor<4x8xf32>) -> tensor<4x4xf32> {
  %part = stablehlo.slice %x [0:4, 0:4] : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %0 = stablehlo.reverse %part, dims = [0] : tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
