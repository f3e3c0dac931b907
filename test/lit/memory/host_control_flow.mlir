// RUN: irkit-opt --lower-update --host-control-flow %s | FileCheck %s

// The loop owns a copy of what it updates, and counts on the host.
// CHECK-LABEL: func @scan
// CHECK: "flow.dispatch"{{.*}}@copy_
// CHECK: scf.while {{.*}} : (i32, !hal.buffer_view)
// CHECK: arith.cmpi slt
// CHECK: "hal.tensor.import"{{.*}}consume
// CHECK: "hal.tensor.export"
// CHECK-NOT: stablehlo.while
func.func @scan(%h: tensor<1x4xf32>, %all: tensor<90x4xf32>) -> tensor<90x4xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<90> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %out = %all) : tensor<i32>, tensor<90x4xf32>
  cond {
    %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %row = stablehlo.tanh %h : tensor<1x4xf32>
    %new = stablehlo.dynamic_update_slice %out, %row, %i, %zero
      : (tensor<90x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<90x4xf32>
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next, %new : tensor<i32>, tensor<90x4xf32>
  }
  return %0#1 : tensor<90x4xf32>
}

// CHECK-LABEL: func @choice
// CHECK: scf.if {{.*}} -> (!hal.buffer_view)
// CHECK: stablehlo.negate
// CHECK: } else {
// CHECK-NOT: consume
// CHECK: "util.optimization_barrier"
func.func @choice(%p: tensor<i32>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "stablehlo.case"(%p) ({
    %1 = stablehlo.negate %x : tensor<3xf32>
    stablehlo.return %1 : tensor<3xf32>
  }, {
    stablehlo.return %x : tensor<3xf32>
  }) : (tensor<i32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
