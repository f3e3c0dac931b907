// RUN: irkit-opt --dynamic-unsigned %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: stablehlo.dynamic_iota {{.*}} -> tensor<?xi64>
// CHECK: stablehlo.bitcast_convert {{.*}} -> tensor<?xui64>
// CHECK-NOT: stablehlo.dynamic_iota
func.func @symbolic(%n: tensor<1xi32>) -> tensor<?xui64> {
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xui64>
  return %r : tensor<?xui64>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.dynamic_iota
// CHECK-NEXT: return
func.func @untouched(%n: tensor<1xi32>) -> tensor<?xi32> {
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}
