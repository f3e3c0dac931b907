// RUN: irkit-opt --dynamic-concatenate %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[0, 0]
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[0, 4]
// CHECK-NOT: stablehlo.concatenate
func.func @symbolic(%x: tensor<?x4xf32>) -> tensor<?x8xf32> {
  %r = stablehlo.concatenate %x, %x, dim = 1 : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.concatenate
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>) -> tensor<2x8xf32> {
  %r = stablehlo.concatenate %x, %x, dim = 1 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}
