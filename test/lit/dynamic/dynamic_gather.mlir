// RUN: irkit-opt --dynamic-gather %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: "linalg.generic"
// CHECK: arith.constant 2147483647 : i32
// CHECK: arith.cmpi ult
// CHECK: arith.index_castui
// CHECK: tensor.extract %arg0[
// CHECK-NOT: stablehlo.gather
func.func @symbolic(%x: tensor<?xf32>, %i: tensor<3xui32>) -> tensor<3xf32> {
  %r = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>} : (tensor<?xf32>, tensor<3xui32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.gather
// CHECK-NEXT: return
func.func @untouched(%x: tensor<2xf32>, %i: tensor<3xui32>) -> tensor<3xf32> {
  %r = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1>} : (tensor<2xf32>, tensor<3xui32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}
