// RUN: irkit-opt --remove-sharding --split-input-file --verify-diagnostics %s | FileCheck %s --implicit-check-not=sdy --implicit-check-not=sharding

// CHECK-LABEL: func @shardy(%arg0: tensor<4xf32> {jax.buffer_donor = true}) -> tensor<4xf32>
// CHECK-NEXT: %[[R:.*]] = stablehlo.negate %arg0 : tensor<4xf32>
// CHECK-NEXT: return %[[R]]
sdy.mesh @mesh = <["d"=1]>
func.func @shardy(%x: tensor<4xf32> {jax.buffer_donor = true, sdy.sharding = #sdy.sharding<@mesh, [{"d"}]>})
    -> (tensor<4xf32> {mhlo.memory_kind = "device"}) {
  %0 = sdy.sharding_constraint %x <@mesh, [{"d"}]> : tensor<4xf32>
  %1 = stablehlo.negate %0 {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"d"}]>]>} : tensor<4xf32>
  sdy.sharding_group %1 group_id=0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @manual
// CHECK-NEXT: %[[R:.*]] = stablehlo.abs %arg0
// CHECK-NEXT: return %[[R]]
sdy.mesh @mesh = <["d"=1]>
func.func @manual(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"d"}]>] out_shardings=[<@mesh, [{"d"}]>] manual_axes={"d"}
      (%y: tensor<4xf32>) {
    %1 = stablehlo.abs %y : tensor<4xf32>
    %2 = "stablehlo.all_gather"(%1) {all_gather_dim = 0 : i64, replica_groups = dense<0> : tensor<1x1xi64>}
      : (tensor<4xf32>) -> tensor<4xf32>
    sdy.return %2 : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @annotations
// CHECK-NEXT: %[[R:.*]] = stablehlo.custom_call @mine(%arg0) {mhlo.frontend_attributes = {kept = "1"}}
// CHECK-NEXT: return %[[R]]
func.func @annotations(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = stablehlo.custom_call @annotate_device_placement(%0) {has_side_effect = true} : (tensor<4xf32>) -> tensor<4xf32>
  %2 = stablehlo.custom_call @mine(%1) {mhlo.frontend_attributes = {kept = "1", xla.sdy.sharding = ""}}
    : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// No device sends to this one, so it receives zeros.
// CHECK-LABEL: func @permute_from_nobody
// CHECK-NEXT: stablehlo.constant dense<0.0{{.*}}> : tensor<4xf32>
func.func @permute_from_nobody(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<> : tensor<0x2xi64>}
    : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{has 2 partitions}}
module attributes {mhlo.num_partitions = 2 : i32} {}

// -----

// expected-error @+1 {{@mesh has 6 devices}}
sdy.mesh @mesh = <["a"=2, "b"=3]>

// -----

func.func @several_devices(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<2xf32>) {
  // expected-error @+1 {{'stablehlo.collective_permute' op involves device 1}}
  %0 = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}
    : (tensor<4xf32>) -> tensor<4xf32>
  // expected-error @+1 {{custom call 'SPMDFullToShardShape' splits or joins its operand across devices}}
  %1 = stablehlo.custom_call @SPMDFullToShardShape(%x) : (tensor<4xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<4xf32>, tensor<2xf32>
}
