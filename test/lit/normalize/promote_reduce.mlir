// RUN: irkit-opt --promote-reduce %s | FileCheck %s

// CHECK-LABEL: func @narrow(
// CHECK-COUNT-2: stablehlo.convert
// CHECK: stablehlo.reduce{{.*}} (tensor<4xi32>, tensor<i32>)
func.func @narrow(%x: tensor<4xi8>, %zero: tensor<i8>) -> tensor<i32> {
  %0 = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<4xi8>, tensor<i8>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: func @same(
// CHECK-NOT: stablehlo.convert
func.func @same(%x: tensor<4xi32>, %zero: tensor<i32>) -> tensor<i32> {
  %0 = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<4xi32>, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
