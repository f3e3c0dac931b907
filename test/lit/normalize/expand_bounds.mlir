// RUN: irkit-opt --expand-bounds --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @shrinks(
// CHECK-SAME: -> tensor<?xf32>
// CHECK: stablehlo.real_dynamic_slice
!bounded = tensor<?xf32, #stablehlo.bounds<8>>
func.func @shrinks(%x: tensor<8xf32>, %n: tensor<i32>) -> !bounded {
  %0 = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<8xf32>, tensor<i32>) -> !bounded
  return %0 : !bounded
}

// -----

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: return
func.func @untouched(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

!bounded = tensor<?xf32, #stablehlo.bounds<8>>
func.func @may_grow(%x: !bounded, %n: tensor<i32>) -> !bounded {
  // expected-error @+1 {{sets a size that is not fixed}}
  %0 = stablehlo.set_dimension_size %x, %n, dim = 0 : (!bounded, tensor<i32>) -> !bounded
  return %0 : !bounded
}
