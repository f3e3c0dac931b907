// RUN: irkit-opt --clamp-indices %s | FileCheck %s

// CHECK-LABEL: func @rows
// CHECK-DAG: %[[LAST:.*]] = stablehlo.constant dense<4> : tensor<i32>
// CHECK-DAG: %[[UPPER:.*]] = stablehlo.broadcast_in_dim %[[LAST]]
// CHECK: %[[LOW:.*]] = stablehlo.maximum %arg1
// CHECK: %[[SAFE:.*]] = stablehlo.minimum %[[LOW]], %[[UPPER]]
// CHECK: "stablehlo.gather"(%arg0, %[[SAFE]])
#rows = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>
func.func @rows(%x: tensor<5x3xf32>, %i: tensor<2xi32>) -> tensor<2x3xf32> {
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #rows, slice_sizes = array<i64: 1, 3>}
    : (tensor<5x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: func @unsigned_start
// CHECK: stablehlo.constant dense<2147483647> : tensor<ui32>
// CHECK: %[[START:.*]] = stablehlo.convert {{.*}} -> tensor<i32>
// CHECK: stablehlo.dynamic_slice %arg0, %[[START]]
func.func @unsigned_start(%x: tensor<5xf32>, %i: tensor<ui32>) -> tensor<2xf32> {
  %0 = stablehlo.dynamic_slice %x, %i, sizes = [2] : (tensor<5xf32>, tensor<ui32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func @known_in_range
// CHECK-NOT: stablehlo.minimum
func.func @known_in_range(%x: tensor<5x3xf32>) -> tensor<2x3xf32> {
  %i = stablehlo.constant dense<[0, 4]> : tensor<2xi32>
  %0 = "stablehlo.gather"(%x, %i) {dimension_numbers = #rows, slice_sizes = array<i64: 1, 3>}
    : (tensor<5x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
