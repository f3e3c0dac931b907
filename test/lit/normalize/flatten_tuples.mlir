// RUN: irkit-opt --flatten-tuples %s | FileCheck %s

// CHECK-LABEL: func @tuple(
// CHECK-SAME: : tensor<f32>, %{{.*}}: tensor<i8>) -> tensor<i8>
// CHECK-NOT: return {{.*}}tuple
func.func @tuple(%t: tuple<tensor<f32>, tuple<tensor<i8>>>) -> tuple<tensor<i8>> {
  %0 = stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>, tuple<tensor<i8>>>) -> tuple<tensor<i8>>
  return %0 : tuple<tensor<i8>>
}

// CHECK-LABEL: func @flat(
// CHECK-NEXT: stablehlo.abs
// CHECK-NEXT: return
func.func @flat(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @carried(
// CHECK: stablehlo.while(%{{.*}} = %arg0) : tensor<i1>
// CHECK-NOT: token
// CHECK: {{ }}return %{{.*}} : tensor<i1>
func.func @carried(%p: tensor<i1>) -> tensor<i1> {
  %token = stablehlo.create_token : !stablehlo.token
  %0:2 = stablehlo.while(%t = %token, %q = %p) : !stablehlo.token, tensor<i1>
  cond {
    stablehlo.return %q : tensor<i1>
  } do {
    stablehlo.return %t, %q : !stablehlo.token, tensor<i1>
  }
  return %0#1 : tensor<i1>
}
