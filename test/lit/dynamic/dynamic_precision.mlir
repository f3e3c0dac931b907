// RUN: irkit-opt --dynamic-precision %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: "linalg.generic"(%arg0, 
// CHECK: arith.bitcast
// CHECK-NOT: stablehlo.reduce_precision
func.func @symbolic(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = stablehlo.reduce_precision %x, format = e5m7 : tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.reduce_precision
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %r = stablehlo.reduce_precision %x, format = e5m7 : tensor<2x4xf32>
  return %r : tensor<2x4xf32>
}
