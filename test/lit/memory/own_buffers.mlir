// RUN: irkit-opt --lower-update=targets=cpu --own-buffers=targets=cpu %s | FileCheck %s

// An argument is copied once, and the chain of updates then owns the copy.
// CHECK-LABEL: func.func @argument
// CHECK: %[[COPY:.*]] = "flow.dispatch"{{.*}}@copy_{{.*}}irkit.fresh
// CHECK: %[[FIRST:.*]] = "flow.dispatch"(%{{.*}}, %[[COPY]], {{.*}}@update_slice_
// CHECK-NOT: @copy_
// CHECK: "flow.dispatch"(%{{.*}}, %[[FIRST]], {{.*}}@update_slice_
func.func @argument(%x: tensor<90xf32>, %u: tensor<2xf32>, %i: tensor<i32>) -> tensor<90xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  %1 = stablehlo.dynamic_update_slice %0, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  return %1 : tensor<90xf32>
}

// CHECK-LABEL: func.func @donated
// CHECK-NOT: @copy_
// CHECK: "flow.dispatch"(%{{.*}}, %arg0, {{.*}}@update_slice_
func.func @donated(%x: tensor<90xf32> {jax.buffer_donor = true}, %u: tensor<2xf32>, %i: tensor<i32>) -> tensor<90xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  return %0 : tensor<90xf32>
}

// CHECK-LABEL: func.func @still_live
// CHECK: irkit.fresh
func.func @still_live(%x: tensor<90xf32> {jax.buffer_donor = true}, %u: tensor<2xf32>, %i: tensor<i32>)
    -> (tensor<90xf32>, tensor<90xf32>) {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  return %0, %x : tensor<90xf32>, tensor<90xf32>
}

// A small slice that outlives the write is copied in place of the whole, and the write waits for that.
// CHECK-LABEL: func.func @read_before
// CHECK: %[[OLD:.*]] = "flow.dispatch"{{.*}}@copy_{{.*}} -> tensor<2xf32>
// CHECK: %[[READ:.*]] = "flow.dispatch"(%{{.*}}, %arg0, %[[OLD]]){{.*}}@wait_
// CHECK: %[[NEW:.*]] = "flow.dispatch"(%{{.*}}, %[[READ]], {{.*}}@update_slice_
// CHECK: return %[[NEW]], %[[OLD]]
func.func @read_before(%x: tensor<90xf32> {jax.buffer_donor = true}, %u: tensor<2xf32>, %i: tensor<i32>)
    -> (tensor<90xf32>, tensor<2xf32>) {
  %old = stablehlo.slice %x [4:6] : (tensor<90xf32>) -> tensor<2xf32>
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  return %0, %old : tensor<90xf32>, tensor<2xf32>
}

// Two updates of one iota each get their own, in an op that IREE can fuse with it.
// CHECK-LABEL: func.func @generated
// CHECK-COUNT-2: "util.optimization_barrier"
// CHECK-COUNT-2: irkit.fresh
func.func @generated(%u: tensor<2xf32>, %i: tensor<i32>, %j: tensor<i32>) -> (tensor<90xf32>, tensor<90xf32>) {
  %x = stablehlo.iota dim = 0 : tensor<90xf32>
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  %1 = stablehlo.dynamic_update_slice %x, %u, %j : (tensor<90xf32>, tensor<2xf32>, tensor<i32>) -> tensor<90xf32>
  return %0, %1 : tensor<90xf32>, tensor<90xf32>
}
