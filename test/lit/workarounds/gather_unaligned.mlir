// RUN: irkit-opt --gather-unaligned %s | FileCheck %s

// CHECK-LABEL: func @unaligned(
// CHECK: %[[START:.*]] = "util.optimization_barrier"
// CHECK: "stablehlo.gather"(%arg0, %[[START]])
// CHECK: "stablehlo.gather"(%arg0,
func.func @unaligned(%x: tensor<16xf32>, %i: tensor<i32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.slice %x [1:9] : (tensor<16xf32>) -> tensor<8xf32>
  %1 = stablehlo.dynamic_slice %x, %i, sizes = [8] : (tensor<16xf32>, tensor<i32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: func @aligned(
// CHECK-NOT: gather
func.func @aligned(%x: tensor<4x8xf32>, %i: tensor<i32>) -> (tensor<4x4xf32>, tensor<1x8xf32>) {
  %0 = stablehlo.slice %x [0:4, 4:8] : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %1 = stablehlo.dynamic_slice %x, %i, %i, sizes = [1, 8] : (tensor<4x8xf32>, tensor<i32>, tensor<i32>) -> tensor<1x8xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<1x8xf32>
}
