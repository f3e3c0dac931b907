// RUN: irkit-opt --separate-generated %s | FileCheck %s

// CHECK-LABEL: func @generated(
// CHECK: %[[IOTA:.*]] = stablehlo.iota
// CHECK: stablehlo.optimization_barrier
// CHECK: %[[OWN:.*]] = stablehlo.select %{{.*}}, %[[IOTA]], 
// CHECK: stablehlo.dynamic_update_slice %[[OWN]], 
// CHECK-NOT: stablehlo.select
func.func @generated(%u: tensor<1xf32>, %i: tensor<i32>) -> tensor<4xf32> {
  %x = stablehlo.iota dim = 0 : tensor<4xf32>
  %r = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<4xf32>, tensor<1xf32>, tensor<i32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.dynamic_update_slice %arg0
// CHECK-NEXT: return
func.func @untouched(%x: tensor<4xf32>, %u: tensor<1xf32>, %i: tensor<i32>) -> tensor<4xf32> {
  %r = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<4xf32>, tensor<1xf32>, tensor<i32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
