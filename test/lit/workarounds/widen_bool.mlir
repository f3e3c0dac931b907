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

// CHECK-LABEL: func @read(
// CHECK: tensor.empty() : tensor<4xi32>
// CHECK: tensor.extract {{.*}} : tensor<4xi32>
// CHECK: "linalg.yield"({{.*}} (i32) -> ()
func.func @read(%x: tensor<4xi1>, %at: index) -> tensor<4xi1> {
  %empty = "tensor.empty"() : () -> tensor<4xi1>
  %0 = "linalg.generic"(%empty) ({
  ^bb0(%old: i1):
    %one = "tensor.extract"(%x, %at) : (tensor<4xi1>, index) -> i1
    "linalg.yield"(%one) : (i1) -> ()
  }) {
    indexing_maps = [affine_map<(i) -> (i)>],
    iterator_types = [#linalg.iterator_type<parallel>],
    operandSegmentSizes = array<i32: 0, 1>
  } : (tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}
