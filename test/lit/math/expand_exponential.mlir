// RUN: irkit-opt --expand-exponential %s | FileCheck %s

// CHECK-LABEL: func @double(
// CHECK-NEXT: stablehlo.map
// CHECK: call @irkit_log_f64
// CHECK-NOT: stablehlo.log 
func.func @double(%x: tensor<4xf64>) -> tensor<4xf64> {
  %0 = stablehlo.log %x : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// CHECK-LABEL: func @single(
// CHECK-NEXT: stablehlo.log
// CHECK-NEXT: return
func.func @single(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.log %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func private @irkit_log_f64(
// CHECK-NOT: stablehlo.log 
