// RUN: irkit-opt --hoist-invariants %s | FileCheck %s

// CHECK-LABEL: func @scan
// CHECK: stablehlo.tanh
// CHECK: stablehlo.while
// CHECK-NOT: stablehlo.tanh
// CHECK: stablehlo.dynamic_update_slice
// CHECK: stablehlo.add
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
