// RUN: irkit-opt --protect-arguments --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @updating
// CHECK: stablehlo.dynamic_update_slice
// CHECK-NEXT: "util.optimization_barrier"(%arg0)
// CHECK-NEXT: "util.optimization_barrier"(%arg2)
// CHECK-NEXT: return
func.func @updating(%x: tensor<9xf32>, %u: tensor<2xf32> {jax.buffer_donor = true}, %i: tensor<i32>) -> tensor<9xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<9xf32>, tensor<2xf32>, tensor<i32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// -----

// CHECK-LABEL: func @reading
// CHECK-NOT: optimization_barrier
func.func @reading(%x: tensor<9xf32>) -> tensor<9xf32> {
  %0 = stablehlo.abs %x : tensor<9xf32>
  return %0 : tensor<9xf32>
}
