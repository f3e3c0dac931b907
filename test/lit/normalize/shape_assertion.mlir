// RUN: irkit-opt --shape-assertion %s | FileCheck %s

// CHECK-LABEL: func @symbolic(
// CHECK: cf.assert %{{.*}}, "expected 3, found ?"
// CHECK-NOT: stablehlo.custom_call
func.func @symbolic(%holds: tensor<i1>, %r: tensor<i32>) -> tensor<i32> {
  %three = stablehlo.constant dense<3> : tensor<i32>
  stablehlo.custom_call @shape_assertion(%holds, %three, %r) {error_message = "expected {0}, found {1}", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
  return %r : tensor<i32>
}

// CHECK-LABEL: func @untouched(
// CHECK-NEXT: stablehlo.custom_call
// CHECK-NEXT: return
func.func @untouched(%n: tensor<i32>) -> tensor<i32> {
  %r = stablehlo.custom_call @other(%n) : (tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}
