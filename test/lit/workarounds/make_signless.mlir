// RUN: irkit-opt --make-signless %s | FileCheck %s
// RUN: irkit-opt --reverse-unsigned %s | FileCheck %s

// CHECK-LABEL: func @dot(
// CHECK: %[[WIDE:.*]] = stablehlo.convert
// CHECK: %[[KEPT:.*]] = stablehlo.bitcast_convert %[[WIDE]]
// CHECK-NOT: stablehlo.convert
// CHECK: stablehlo.dot_general %[[KEPT]]
func.func @dot(%x: tensor<2x3xui8>, %y: tensor<3x2xf32>) -> tensor<2x2xf32> {
  %wide = stablehlo.convert %x : (tensor<2x3xui8>) -> tensor<2x3xf32>
  %0 = stablehlo.dot_general %wide, %y, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: func @signed_dot(
// CHECK-NEXT: stablehlo.dot_general %arg0, %arg1
// CHECK-NEXT: return
func.func @signed_dot(%x: tensor<2x3xi8>, %y: tensor<3x2xi8>) -> tensor<2x2xi32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x3xi8>, tensor<3x2xi8>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// CHECK-LABEL: func @iota(
// CHECK: stablehlo.dynamic_iota {{.*}} -> tensor<?xi64>
// CHECK: stablehlo.bitcast_convert {{.*}} -> tensor<?xui64>
// CHECK-NOT: stablehlo.dynamic_iota
func.func @iota(%n: tensor<1xi32>) -> tensor<?xui64> {
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xui64>
  return %r : tensor<?xui64>
}

// CHECK-LABEL: func @signed_iota(
// CHECK-NEXT: stablehlo.dynamic_iota
// CHECK-NEXT: return
func.func @signed_iota(%n: tensor<1xi32>) -> tensor<?xi32> {
  %r = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}

// CHECK-LABEL: func @reverse(
// CHECK: stablehlo.reverse {{.*}} : tensor<4xi8>
// CHECK-NOT: stablehlo.reverse
func.func @reverse(%x: tensor<4xui8>) -> tensor<4xui8> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: func @signed_reverse(
// CHECK-NEXT: stablehlo.reverse %arg0
func.func @signed_reverse(%x: tensor<4xi8>) -> tensor<4xi8> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<4xi8>
  return %0 : tensor<4xi8>
}

// CHECK-LABEL: func @size(
// CHECK: stablehlo.get_dimension_size {{.*}} (tensor<?xi8>)
// CHECK-NOT: ui8
func.func @size(%x: tensor<?xui8>) -> tensor<i32> {
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xui8>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: func @signed_size(
// CHECK-NEXT: stablehlo.get_dimension_size %arg0
func.func @signed_size(%x: tensor<?xi8>) -> tensor<i32> {
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi8>) -> tensor<i32>
  return %0 : tensor<i32>
}
