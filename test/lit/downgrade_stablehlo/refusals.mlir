// What has no exact rewrite is refused up to the version that brought it, and not from there on.
// RUN: not irkit-opt --downgrade-stablehlo=version=0.15.0 %s 2>&1 | FileCheck %s --check-prefixes=V0_15 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=0.16.0 %s 2>&1 | FileCheck %s --check-prefixes=V0_16 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=1.5.0 %s 2>&1 | FileCheck %s --check-prefixes=V1_5 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=1.6.0 %s 2>&1 | FileCheck %s --check-prefixes=V1_6 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=1.12.0 %s 2>&1 | FileCheck %s --check-prefixes=V1_12 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=1.13.0 %s 2>&1 | FileCheck %s --check-prefixes=V1_13 --implicit-check-not=error:
// RUN: not irkit-opt --downgrade-stablehlo=version=1.16.0 %s 2>&1 | FileCheck %s --check-prefixes=V1_16 --implicit-check-not=error:
// RUN: irkit-opt --downgrade-stablehlo=version=1.17.0 %s -o %t
// RUN: not irkit-opt --downgrade-stablehlo %s 2>&1 | FileCheck %s --check-prefix=JAXLIB

// JAXLIB: refusals.mlir:[[@LINE+5]]:8: error: 'stablehlo.collective_broadcast' op uses collective_broadcast, which needs StableHLO 0.16.0, and jaxlib-0.4.13 has 0.13.4; the oldest consumer that would do is jaxlib-0.4.22
// V0_15: error: {{.*}} needs StableHLO 0.16.0, not 0.15.0; the oldest consumer that would do is stablehlo-0.16.0
// V0_15: error: {{.*}} tf32
// V0_16: error: {{.*}} tf32
func.func @broadcast(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.collective_broadcast"(%x) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// V1_5: error: 'func.func' op uses the type tf32, which needs StableHLO 1.6.0
func.func @tf32(%x: tensor<tf32>) {
  return
}

// JAXLIB: refusals.mlir:[[@LINE+7]]:1: error: 'func.func' op uses the type f8E4M3 or f8E3M4, which needs StableHLO 1.7.0, {{.*}} would do is jaxlib-0.4.34
// V0_15: error: {{.*}} f8E3M4
// V0_16: error: {{.*}} f8E3M4
// V1_5: error: {{.*}} f8E3M4
// V1_6: error: {{.*}} f8E3M4
// V1_12-NOT: f8E3M4
// A narrow type in a signature cannot be carried in a wider one.
func.func @signature(%x: tensor<f8E3M4>) -> tensor<f8E3M4> {
  %0 = stablehlo.negate %x : tensor<f8E3M4>
  return %0 : tensor<f8E3M4>
}

func.func @calls() {
  // V0_15: error: {{.*}} a buffer type
  // V0_16: error: {{.*}} a buffer type
  // V1_5: error: {{.*}} a buffer type
  // V1_6: error: {{.*}} a buffer type
  // V1_12: error: custom call 'CreateBuffer' uses a buffer type, which needs StableHLO 1.13.0
  %0 = stablehlo.custom_call @CreateBuffer() : () -> memref<2xf32>
  // V0_15: error: {{.*}} a future
  // V0_16: error: {{.*}} a future
  // V1_5: error: {{.*}} a future
  // V1_6: error: {{.*}} a future
  // V1_12: error: {{.*}} a future
  // V1_13: error: {{.*}} a future
  // V1_16: error: custom call 'start' uses a future in a custom call, which needs StableHLO 1.17.0
  %1 = stablehlo.custom_call @start() : () -> !stablehlo.future<tensor<2xf32>>
  return
}
