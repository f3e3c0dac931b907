// RUN: not irkit-opt --check-legality %s 2>&1 | FileCheck %s --implicit-check-not=error:
// RUN: not irkit-opt --check-legality=targets=vulkan %s 2>&1 | FileCheck %s --check-prefix=VULKAN

func.func private @missing() -> tensor<f32>

func.func @main(%x: tensor<f32>) -> tensor<f64> {
  // CHECK: check_legality.mlir:[[@LINE+1]]:{{.*}} error: custom call 'mine' has no lowering for IREE
  %0 = stablehlo.custom_call @mine(%x) : (tensor<f32>) -> tensor<f32>
  // CHECK: check_legality.mlir:[[@LINE+1]]:{{.*}} error: 'stablehlo.replica_id' op communicates between devices
  %1 = stablehlo.replica_id : tensor<ui32>
  // CHECK: check_legality.mlir:[[@LINE+1]]:{{.*}} error: 'func.call' op calls @missing, which has no body
  %2 = call @missing() : () -> tensor<f32>
  // VULKAN: check_legality.mlir:[[@LINE+1]]:{{.*}} error: 'stablehlo.convert' op uses f64, which the target 'vulkan' lacks
  %3 = stablehlo.convert %x : (tensor<f32>) -> tensor<f64>
  return %3 : tensor<f64>
}
