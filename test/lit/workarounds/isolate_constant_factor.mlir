// RUN: irkit-opt --isolate-constant-factor=targets=vulkan %s | FileCheck %s
// RUN: irkit-opt --isolate-constant-factor=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.dot_general %arg0, %cst

// CHECK-LABEL: func @constant(
// CHECK: %[[FILLED:.*]] = "iree_tensor_ext.compute_barrier.start"
// CHECK-NOT: "iree_tensor_ext.compute_barrier.start"
// CHECK: stablehlo.dot_general %arg0, %[[FILLED]]
func.func @constant(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>) -> tensor<2x2xf32> {
  %ones = stablehlo.constant dense<1.0> : tensor<3x2xf32>
  %0 = stablehlo.dot_general %x, %ones, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: func @arguments(
// CHECK-NEXT: stablehlo.dot_general %arg0, %arg1
// CHECK-NEXT: return
func.func @arguments(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
