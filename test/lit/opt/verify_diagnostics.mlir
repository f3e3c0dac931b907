// RUN: not irkit-opt --split-input-file --verify-diagnostics %s 2>&1 >/dev/null | FileCheck %s --implicit-check-not=error:

func.func @matched() {
  // expected-error @below {{use of undeclared SSA value}}
  return %x : i32
}

// -----

func.func @matched_by_pattern() {
  return %x : i32 // expected-error-re {{use of {{[a-z]+}} SSA}}
}

// -----

func.func @unexpected() {
  // CHECK: verify_diagnostics.mlir:[[@LINE+1]]:10: error: unexpected error: use of undeclared SSA value
  return %x : i32
}

// -----

func.func @missing() {
  // CHECK: verify_diagnostics.mlir:[[@LINE+1]]: error: expected warning "never" was not produced
  return // expected-warning {{never}}
}

// -----

func.func @wrong_line() {
  // CHECK: verify_diagnostics.mlir:[[@LINE+3]]:10: error: unexpected error: use of undeclared SSA value
  // CHECK: verify_diagnostics.mlir:[[@LINE+1]]: error: expected error "undeclared" was not produced
  // expected-error @+2 {{undeclared}}
  return %x : i32
}
