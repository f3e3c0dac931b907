// RUN: irkit-opt --dynamic-pad %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: "util.optimization_barrier"(%arg1)
// CHECK: tensor.extract_slice %arg0[0, 1]
// CHECK: tensor.insert_slice {{.*}} [1, 2] :
// CHECK-NOT: stablehlo.pad
func.func @symbolic(%x: tensor<?x4xf32>, %v: tensor<f32>) -> tensor<?x6xf32> {
  %r = stablehlo.pad %x, %v, low = [0, -1], high = [0, 0], interior = [0, 1] : (tensor<?x4xf32>, tensor<f32>) -> tensor<?x6xf32>
  return %r : tensor<?x6xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.pad
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>, %v: tensor<f32>) -> tensor<2x6xf32> {
  %r = stablehlo.pad %x, %v, low = [0, -1], high = [0, 0], interior = [0, 1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x6xf32>
  return %r : tensor<2x6xf32>
}
