// RUN: irkit-opt --split-int64=targets=vulkan %s | FileCheck %s
// RUN: irkit-opt --split-int64=targets=cpu %s | FileCheck %s --check-prefix=CPU

// CPU: stablehlo.add {{.*}} tensor<4xi64>

// CHECK-LABEL: func @loop(
// CHECK: stablehlo.while({{.*}}) : tensor<4xui32>, tensor<4xui32>
// CHECK-NOT: i64
// CHECK-COUNT-2: stablehlo.return
// CHECK: "flow.tensor.bitcast"({{.*}} -> tensor<4xi64>
func.func @loop(%x: tensor<4xi64>, %go: tensor<i1>) -> tensor<4xi64> {
  %0 = stablehlo.while(%v = %x) : tensor<4xi64> cond {
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %v, %v : tensor<4xi64>
    stablehlo.return %next : tensor<4xi64>
  }
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: func @word(
// CHECK-NEXT: stablehlo.add
// CHECK-NEXT: return
func.func @word(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = stablehlo.add %x, %y : tensor<4xi32>
  return %0 : tensor<4xi32>
}
