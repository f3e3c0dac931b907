// RUN: irkit-opt --gather-unaligned %s | FileCheck %s

// CHECK-LABEL: func @unaligned(
// CHECK-COUNT-2: "linalg.generic"
func.func @unaligned(%x: tensor<16xf32>, %i: tensor<i32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.slice %x [1:9] : (tensor<16xf32>) -> tensor<8xf32>
  %1 = stablehlo.dynamic_slice %x, %i, sizes = [8] : (tensor<16xf32>, tensor<i32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: func @symbolic(
// CHECK: tensor.extract %arg0
func.func @symbolic(%x: tensor<?x16xf16>, %n: index) -> tensor<?x8xf16> {
  %0 = tensor.extract_slice %x[0, 4] [%n, 8] [1, 1] : tensor<?x16xf16> to tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// CHECK-LABEL: func @aligned(
// CHECK-NOT: linalg
func.func @aligned(%x: tensor<4x8xf32>, %i: tensor<i32>) -> (tensor<4x4xf32>, tensor<1x8xf32>) {
  %0 = stablehlo.slice %x [0:4, 4:8] : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %1 = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 8] : (tensor<4x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<1x8xf32>
}
