// RUN: irkit-opt --map-integers %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: stablehlo.map
// CHECK: stablehlo.compare LT, {{.*}} -> tensor<i1>
func.func @symbolic(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi1> {
  %r = stablehlo.compare LT, %x, %y, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  return %r : tensor<?xi1>
}

// CHECK-LABEL: func @untouched(
// CHECK-NOT: stablehlo.map
func.func @untouched(%x: tensor<4xi32>, %y: tensor<?xf32>) -> (tensor<4xi32>, tensor<?xf32>) {
  %r = stablehlo.subtract %x, %x : tensor<4xi32>
  %s = stablehlo.subtract %y, %y : tensor<?xf32>
  return %r, %s : tensor<4xi32>, tensor<?xf32>
}
