// DEFINE: %{opt} = irkit-opt --load-pass-plugin=%S/Inputs/plugin.py

// Passes run in the order of their flags, with either spelling of options, before or after the file.
// RUN: %{opt} --stamp=text=a %s --stamp="text='b c' times=2 case=upper" -stamp=text=d | FileCheck %s --check-prefix=ORDER
// ORDER: test.stamp = "aB CB Cd"

// Upstream passes mix with Python ones, by flag and in a pipeline; a function pass is nested.
// RUN: %{opt} --scale=factor=2.5 --cse --chlo-legalize-to-stablehlo %s | FileCheck %s --check-prefix=MIXED
// RUN: %{opt} --pass-pipeline='builtin.module(scale{factor=2.5}, func.func(cse,chlo-legalize-to-stablehlo))' < %s \
// RUN:   | FileCheck %s --check-prefix=MIXED
// MIXED: dense<2.500000e+00>
// MIXED: %[[SCALED:.*]] = stablehlo.multiply %arg0
// MIXED-NEXT: stablehlo.multiply %[[SCALED]], %[[SCALED]]
// MIXED-NEXT: stablehlo.add

// New ops keep the location of the op that they replace.
// RUN: %{opt} --scale --mlir-print-debuginfo --mlir-print-op-generic %s | FileCheck %s --check-prefix=LOCATION
// LOCATION: "stablehlo.constant"{{.*}} loc(#[[AT:.*]])
// LOCATION-NEXT: "stablehlo.multiply"{{.*}} loc(#[[AT]])
// LOCATION: #[[AT]] = loc("{{.*}}passes.mlir":[[@LINE+2]]:8)
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.negate %x : tensor<f32>
  %1 = stablehlo.negate %x : tensor<f32>
  %2 = chlo.square %0 : tensor<f32> -> tensor<f32>
  %3 = stablehlo.add %2, %1 : tensor<f32>
  return %3 : tensor<f32>
}

// RUN: %{opt} --scale=loudly %s -o /dev/null 2>&1 | FileCheck %s --check-prefix=WARNING
// WARNING: passes.mlir:[[@LINE-8]]:8: warning: 'stablehlo.negate' op is scaled by -1.0

// RUN: %{opt} --scale --cse --mlir-print-ir-after-all --mlir-timing %s -o /dev/null 2>&1 | FileCheck %s --check-prefix=TRACE
// TRACE: IR Dump After scale
// TRACE-COUNT-2: stablehlo.multiply
// TRACE: IR Dump After cse
// TRACE: Execution time report
// TRACE: %) Parser
// TRACE-NEXT: %) scale
// TRACE-NEXT: %) cse
// TRACE: (100.0%) Total

// RUN: irkit-opt %s --emit-bytecode -o %t.bc && irkit-opt - < %t.bc | FileCheck %s --check-prefix=SAME
// SAME-COUNT-2: stablehlo.negate

// RUN: %{opt} --list-passes | FileCheck %s --check-prefix=LIST
// LIST: --prepare-for-iree
// LIST: --remove-sharding
// LIST: {{^}}--scale{{$}}
// LIST-NEXT: Turns a negation into a product.
// LIST-NEXT: factor=<float> (default: -1.0)
// LIST: case=lower|upper (default: lower)

// RUN: not %{opt} --wrong-type %s 2>&1 | FileCheck %s --check-prefix=INVALID
// INVALID: passes.mlir:{{[0-9]+}}:8: error: invalid IR after 'wrong-type': 'chlo.square' op

// RUN: not %{opt} --buggy %s 2>&1 | FileCheck %s --check-prefix=BUG --implicit-check-not=Traceback
// BUG: plugin.py:{{[0-9]+}}: error: ZeroDivisionError
// BUG-NEXT: passes.mlir:{{[0-9]+}}:8: note: 'stablehlo.negate' op was being rewritten

// RUN: irkit-opt --version | FileCheck %s --check-prefix=VERSION
// VERSION: irkit {{[0-9]+\.[0-9]+}}
// VERSION-NEXT: StableHLO 1.{{[0-9]+}}
// VERSION-NEXT: IREE 3.{{.*}}, API 1.{{[0-9]+}}
