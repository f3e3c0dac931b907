// RUN: irkit-opt --lower-update %s | FileCheck %s --implicit-check-not=stablehlo.dynamic_update_slice

// CHECK-LABEL: func.func @fixed
// CHECK: "flow.dispatch"{{.*}}@update_slice_{{.*}}tied_operands = [0 : index]
func.func @fixed(%x: tensor<9xf32>, %u: tensor<2xf32>, %i: tensor<i32>) -> tensor<9xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<9xf32>, tensor<2xf32>, tensor<i32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: func.func @symbolic
// CHECK: "flow.dispatch"{{.*}}@update_slice_
func.func @symbolic(%x: tensor<?xf32>, %u: tensor<2xf32>, %i: tensor<i32>) -> tensor<?xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<?xf32>, tensor<2xf32>, tensor<i32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: func.func @whole
// CHECK-NEXT: return %arg1
func.func @whole(%x: tensor<9xf32>, %u: tensor<9xf32>, %i: tensor<i32>) -> tensor<9xf32> {
  %0 = stablehlo.dynamic_update_slice %x, %u, %i : (tensor<9xf32>, tensor<9xf32>, tensor<i32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}
