// RUN: irkit-opt --widen-bool=targets=vulkan %s | FileCheck %s
// RUN: irkit-opt --widen-bool=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.not {{.*}} tensor<4xi1>

// CHECK-LABEL: func @loop(
// CHECK-SAME: tensor<4xi1>
// CHECK: stablehlo.while({{.*}}) : tensor<4xi32>
// CHECK-NOT: tensor<4xi1>
// CHECK: "flow.tensor.bitcast"({{.*}} -> tensor<4xi1>
func.func @loop(%x: tensor<4xi1>, %go: tensor<i1>) -> tensor<4xi1> {
  %0 = stablehlo.while(%v = %x) : tensor<4xi1> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.not %v : tensor<4xi1>
    stablehlo.return %next : tensor<4xi1>
  }
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: func @word(
// CHECK-NEXT: stablehlo.not
// CHECK-NEXT: return
func.func @word(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.not %x : tensor<4xi32>
  return %0 : tensor<4xi32>
}
