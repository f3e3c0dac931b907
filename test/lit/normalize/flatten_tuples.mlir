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
