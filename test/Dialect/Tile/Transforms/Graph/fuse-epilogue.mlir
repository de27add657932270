// RUN: qgemm-opt %s --qgemm-fuse-epilogue --verify-diagnostics | FileCheck %s

!a = tensor<?x64xf32>
!w = tensor<32x64xf32>
!d = tensor<?x32xf32>

// Neither asking for the product's size nor reusing it as `outs` is a use.
// CHECK-LABEL: @activation
// CHECK:      %[[Y:.*]] = qgemm.fused -> tensor<?x32xf32> {
// CHECK-NEXT:   qgemm.matmul
// CHECK-NEXT:   linalg.tanh
// CHECK-NEXT:   qgemm.yield
// CHECK:      return %[[Y]]
func.func @activation(%a: !a, %w: !w, %c: !d) -> (!d, index) {
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %d, %c0 : !d
  %y = linalg.tanh ins(%d : !d) outs(%d : !d) -> !d
  return %y, %rows : !d, index
}

// CHECK-LABEL: @two_weights
// CHECK:      qgemm.fused
// CHECK-NEXT:   qgemm.matmul
// CHECK-NEXT:   qgemm.matmul
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   qgemm.find_scale
// CHECK-NEXT:   qgemm.quantize
// CHECK-NEXT:   qgemm.yield
func.func @two_weights(%a: !a, %gate: !w, %up: !w, %c: !d) -> (tensor<?x32xi8>, tensor<?x1xf32>) {
  %g = qgemm.matmul lhs(%a : !a) rhs(%gate : !w) into %c : !d
  %u = qgemm.matmul lhs(%a : !a) rhs(%up : !w) into %c : !d
  %h = arith.mulf %g, %u : !d
  %s = qgemm.find_scale ratio %h per 1x32 largest 127.0 : !d -> tensor<?x1xf32>
  %q = qgemm.quantize %h : !d to(tensor<?x32xi8> scale %s : tensor<?x1xf32> per 1x32)
  return %q, %s : tensor<?x32xi8>, tensor<?x1xf32>
}

// Products of different activations cannot share a K loop.
// CHECK-LABEL: @other_activations
// CHECK:      qgemm.matmul
// CHECK-NEXT: qgemm.fused
// CHECK-NEXT:   qgemm.matmul
// CHECK-NEXT:   arith.addf
func.func @other_activations(%a: !a, %b: !a, %w: !w, %c: !d) -> !d {
  %first = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  %second = qgemm.matmul lhs(%b : !a) rhs(%w : !w) into %c : !d
  %sum = arith.addf %first, %second : !d
  return %sum : !d
}

// CHECK-LABEL: @row_scales
// CHECK-NOT: qgemm.fused
// CHECK: qgemm.not_fused = "qgemm.find_scale, because only the largest magnitude
// CHECK: qgemm.fused
// CHECK-NEXT: qgemm.find_scale
// CHECK-NEXT: qgemm.quantize
func.func @row_scales(%a: !a, %w: !w, %c: !d) -> tensor<?x32xi8> {
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  // expected-remark @below {{not fused: qgemm.find_scale, because only the largest magnitude of a block}}
  %s = qgemm.find_scale ratio %d per 1x* largest 127.0 : !d -> tensor<?x1xf32>
  %q = qgemm.quantize %d : !d to(tensor<?x32xi8> scale %s : tensor<?x1xf32> per 1x*)
  return %q : tensor<?x32xi8>
}

// CHECK-LABEL: @tensor_scale
// CHECK-NOT: qgemm.fused
func.func @tensor_scale(%a: !a, %w: !w, %c: !d) -> tensor<?x32xi8> {
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  // expected-remark @below {{not fused: qgemm.find_scale, because only the largest magnitude of a block}}
  %s = qgemm.find_scale ratio %d per *x* largest 127.0 : !d -> tensor<1x1xf32>
  // expected-remark @below {{it must wait for an op outside the kernel}}
  %q = qgemm.quantize %d : !d to(tensor<?x32xi8> scale %s : tensor<1x1xf32> per *x*)
  return %q : tensor<?x32xi8>
}

// CHECK-LABEL: @uneven_results
// CHECK-NOT: qgemm.fused
func.func @uneven_results(%a: !a, %w: !w, %c: !d, %m: index) -> (!d, tensor<?x16xf32>) {
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  // expected-remark @below {{the kernel's results would differ in width}}
  %half = tensor.extract_slice %d[0, 16] [%m, 16] [1, 1] : !d to tensor<?x16xf32>
  return %d, %half : !d, tensor<?x16xf32>
}

// CHECK-LABEL: @dequantized_weights
// CHECK-NOT: qgemm.dequantize
// CHECK: qgemm.matmul {{.*}} rhs(%arg1 : tensor<32x64xi8> scale %arg2
func.func @dequantized_weights(%a: !a, %q: tensor<32x64xi8>, %s: tensor<32x2xf32>, %c: !d) -> !d {
  %w = qgemm.dequantize(%q : tensor<32x64xi8> scale %s : tensor<32x2xf32> per 1x32) -> !w
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  return %d : !d
}
