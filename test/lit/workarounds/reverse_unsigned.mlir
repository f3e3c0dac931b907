// RUN: irkit-opt --reverse-unsigned %s | FileCheck %s

// CHECK-LABEL: func @unsigned(
// CHECK: stablehlo.reverse {{.*}} : tensor<4xi8>
// CHECK-NOT: stablehlo.reverse
func.func @unsigned(%x: tensor<4xui8>) -> tensor<4xui8> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: func @signed(
// CHECK-NEXT: stablehlo.reverse %arg0
func.func @signed(%x: tensor<4xi8>) -> tensor<4xi8> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xi8>
  return %0 : tensor<4xi8>
}
