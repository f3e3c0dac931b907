// RUN: irkit-opt --widen-types=targets=vmvx %s | FileCheck %s
// RUN: irkit-opt --widen-types=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.add %arg0, %arg1 : tensor<4xi8>

// CHECK-LABEL: func @byte(
// CHECK-SAME: -> tensor<4xi8>
// CHECK-NOT: stablehlo.add {{.*}}xi8>
// CHECK: stablehlo.add {{.*}} tensor<4xi32>
func.func @byte(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %0 = stablehlo.add %x, %y : tensor<4xi8>
  return %0 : tensor<4xi8>
}

// Three nibbles end inside a byte, so each gets its own.
// CHECK-LABEL: func @odd(
// CHECK-SAME: tensor<3xi8>) -> tensor<3xi8>
// CHECK-NOT: xi4>
func.func @odd(%x: tensor<3xi4>) -> tensor<3xi4> {
  %0 = stablehlo.negate %x : tensor<3xi4>
  return %0 : tensor<3xi4>
}

// CHECK-LABEL: func @word(
// CHECK-NEXT: stablehlo.add
// CHECK-NEXT: return
func.func @word(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.add %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
