// RUN: irkit-opt --add-bool %s | FileCheck %s

// CHECK-LABEL: func @truth(
// CHECK-NEXT: stablehlo.or
// CHECK-NOT: stablehlo.add
func.func @truth(%x: tensor<4xi1>, %y: tensor<4xi1>) -> tensor<4xi1> {
  %0 = stablehlo.add %x, %y : tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func @integer(
// CHECK-NEXT: stablehlo.add
// CHECK-NEXT: return
func.func @integer(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %0 = stablehlo.add %x, %y : tensor<4xi8>
  return %0 : tensor<4xi8>
}
