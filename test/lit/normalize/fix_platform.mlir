// RUN: irkit-opt --fix-platform %s | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=tpu_only
// RUN: irkit-opt --fix-platform=prefer=rocm %s | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: irkit-opt --fix-platform=platform=tpu %s | FileCheck %s --check-prefixes=CHECK,TPU
// RUN: irkit-opt --fix-platform=platform=0 %s | FileCheck %s --check-prefixes=CHECK,TPU
// RUN: not irkit-opt --fix-platform=platform=2 %s 2>&1 | FileCheck %s --check-prefix=ERROR

// ERROR: error: the export has no platform '2': it has tpu, cpu
// CHECK-NOT: irkit.platforms
module attributes {irkit.platforms = ["tpu", "cpu"]} {
  // CHECK-LABEL: func @main(%arg0: tensor<f32>)
  // CHECK: call @inner(%arg0)
  func.func @main(%index: tensor<i32> {jax.global_constant = "_platform_index"}, %x: tensor<f32>) -> tensor<f32> {
    %0 = call @inner(%index, %x) : (tensor<i32>, tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }

  // CHECK-LABEL: func private @inner(%arg0: tensor<f32>)
  // CHECK-NOT: stablehlo.case
  // CPU: %[[R:.*]] = stablehlo.sine %arg0
  // TPU: %[[R:.*]] = stablehlo.custom_call @tpu_only(%arg0)
  // CHECK-NEXT: return %[[R]]
  func.func private @inner(%index: tensor<i32> {jax.global_constant = "_platform_index"}, %x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.convert %index : tensor<i32>
    %1 = "stablehlo.case"(%0) ({
      %2 = stablehlo.custom_call @tpu_only(%x) : (tensor<f32>) -> tensor<f32>
      stablehlo.return %2 : tensor<f32>
    }, {
      %2 = stablehlo.sine %x : tensor<f32>
      stablehlo.return %2 : tensor<f32>
    }) : (tensor<i32>) -> tensor<f32>
    return %1 : tensor<f32>
  }

  // CHECK-LABEL: func @on_data(%arg0: tensor<i32>)
  // CHECK-NEXT: "stablehlo.case"(%arg0)
  func.func @on_data(%i: tensor<i32>) -> tensor<i32> {
    %0 = "stablehlo.case"(%i) ({ stablehlo.return %i : tensor<i32> }) : (tensor<i32>) -> tensor<i32>
    return %0 : tensor<i32>
  }
}
