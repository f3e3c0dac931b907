// RUN: irkit-opt --dynamic-barrier %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: %[[HIDDEN:.*]] = "util.optimization_barrier"(%arg0)
// CHECK: "flow.tensor.tie_shape"(%[[HIDDEN]], 
// CHECK-NOT: stablehlo.optimization_barrier
func.func @symbolic(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = stablehlo.optimization_barrier %x : tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.optimization_barrier
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %r = stablehlo.optimization_barrier %x : tensor<2x4xf32>
  return %r : tensor<2x4xf32>
}
