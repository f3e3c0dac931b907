// The gates of programs for several devices, whose collectives stay.
// RUN: irkit-opt --downgrade-stablehlo=version=1.4.0 %s | FileCheck %s --check-prefixes=CHECK,V1_4
// RUN: irkit-opt --downgrade-stablehlo=version=1.5.0 %s | FileCheck %s --check-prefixes=CHECK,V1_5
// RUN: irkit-opt --downgrade-stablehlo=version=1.15.0 %s | FileCheck %s --check-prefixes=CHECK,V1_15
// RUN: irkit-opt --downgrade-stablehlo=version=1.16.0 %s | FileCheck %s --check-prefixes=CHECK,V1_16

module attributes {mhlo.num_replicas = 4 : i32} {
  // CHECK-LABEL: func.func @variadic(
  // V1_4: "stablehlo.all_reduce"(%arg0) {{.*}}handle = 7
  // V1_4: "stablehlo.add"
  // V1_4: "stablehlo.all_reduce"(%arg1) {{.*}}handle = 8
  // V1_4: "stablehlo.add"
  // V1_5: "stablehlo.all_reduce"(%arg0, %arg1)
  func.func @variadic(%x: tensor<2xf32>, %y: tensor<3xf32>) -> (tensor<2xf32>, tensor<3xf32>) {
    %0:2 = "stablehlo.all_reduce"(%x, %y) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, channel_handle = #stablehlo.channel_handle<handle = 7, type = 1>} : (tensor<2xf32>, tensor<3xf32>) -> (tensor<2xf32>, tensor<3xf32>)
    return %0#0, %0#1 : tensor<2xf32>, tensor<3xf32>
  }

  // CHECK-LABEL: func.func @mesh(
  // V1_15: replica_groups = dense<{{\[}}[0, 2], [1, 3]]>
  // V1_16: replica_groups = #stablehlo.replica_group_mesh_axes
  func.func @mesh(%x: tensor<2xf32>) -> tensor<4xf32> {
    %0 = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = #stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = "x", size = 2>, #stablehlo.mesh_axis<name = "y", size = 2>]>, axes = [#stablehlo.axis_ref<name = "x">]>} : (tensor<2xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
