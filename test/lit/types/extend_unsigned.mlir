// RUN: irkit-opt --extend-unsigned %s | FileCheck %s

// CHECK-LABEL: func @unsigned(
// CHECK: %[[WIDE:.*]] = stablehlo.convert
// CHECK: %[[KEPT:.*]] = stablehlo.bitcast_convert %[[WIDE]]
// CHECK-NOT: stablehlo.convert
// CHECK: stablehlo.dot_general %[[KEPT]]
func.func @unsigned(%x: tensor<2x3xui8>, %y: tensor<3x2xf32>) -> tensor<2x2xf32> {
  %wide = stablehlo.convert %x : (tensor<2x3xui8>) -> tensor<2x3xf32>
  %0 = stablehlo.dot_general %wide, %y, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: func @signed(
// CHECK-NEXT: stablehlo.dot_general %arg0, %arg1
// CHECK-NEXT: return
func.func @signed(%x: tensor<2x3xi8>, %y: tensor<3x2xi8>) -> tensor<2x2xi32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x3xi8>, tensor<3x2xi8>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}
