// RUN: irkit-opt --size-unsigned %s | FileCheck %s

// CHECK-LABEL: func @unsigned(
// CHECK: stablehlo.get_dimension_size {{.*}} (tensor<?xi8>)
// CHECK-NOT: ui8
func.func @unsigned(%x: tensor<?xui8>) -> tensor<i32> {
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xui8>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: func @signed(
// CHECK-NEXT: stablehlo.get_dimension_size %arg0
func.func @signed(%x: tensor<?xi8>) -> tensor<i32> {
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi8>) -> tensor<i32>
  return %0 : tensor<i32>
}
