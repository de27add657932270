// REQUIRES: nvidia-backend
// DEFINE: %{on} = qgemm-opt %s --split-input-file --pass-pipeline='builtin.module(qtile-set-target{target
// DEFINE: %{form} = qtile-check-shapes,qtile-expand-graph,qtile-form-kernels
// DEFINE: %{ahead} = },%{form},qtile-widen-scales-ahead,qtile-decode-weights-ahead)'
// RUN: %{on}=sm_90a%{ahead} | FileCheck %s
// RUN: %{on}=generic%{ahead} | FileCheck %s --check-prefix=CPU
// CPU-NOT: scf.if

!a = tensor<?x4096xf8E4M3FN>
!w = tensor<4096x4096xi4>
!bytes = tensor<4096x2048xi8>
!s = tensor<4096x32xf32>
!c = tensor<?x4096xf32>

// Only calls that take the branch need its memory, and both products use the same.
// CHECK-LABEL: @two_products
// CHECK: %[[MANY:.*]] = arith.cmpi sgt
// CHECK: %[[BYTES:.*]] = arith.select %[[MANY]], %c16777216{{.*}}, %c0
// CHECK: arith.maxsi %[[BYTES]]
// CHECK: qtile.workspace
// CHECK: scf.if %[[MANY]]
// CHECK: qgemm.quantize
// CHECK: rhs(%{{.*}} : tensor<4096x4096xf8E4M3FN> scale {{.*}} per 1x128)
// CHECK-SAME: qtile.rows = array<i64: [[#LEAST:]],
// CHECK: } else {
// CHECK: rhs(%{{.*}} : tensor<4096x4096xi4> scale {{.*}}qtile.rows = array<i64: 0, [[#LEAST - 1]]>
func.func @two_products(%a: !a, %first: !bytes, %second: !bytes, %s: !s, %c: !c) -> (!c, !c) {
  %w1 = qgemm.unpack %first : !bytes -> !w
  %w2 = qgemm.unpack %second : !bytes -> !w
  %d1 = qgemm.matmul lhs(%a : !a) rhs(%w1 : !w scale %s : !s per 1x128) into %c : !c
  %d2 = qgemm.matmul lhs(%a : !a) rhs(%w2 : !w scale %s : !s per 1x128) into %c : !c
  return %d1, %d2 : !c, !c
}

// CHECK-LABEL: @promises
// CHECK-NOT: scf.if
func.func @promises(%a: !a, %bytes: !bytes, %s: !s, %c: !c) -> (!c, !c) {
  %w = qgemm.unpack %bytes : !bytes -> !w
  %d1 = qgemm.matmul lhs(%a : !a) rhs(%w : !w scale %s : !s per 1x128) into %c
      {qgemm.batch_invariant} : !c
  %d2 = qgemm.matmul lhs(%a : !a) rhs(%w : !w scale %s : !s per 1x128) into %c
      {qgemm.schedule = "v1:stages=4"} : !c
  return %d1, %d2 : !c, !c
}

// CHECK-LABEL: @vocabulary
// CHECK-NOT: scf.if
func.func @vocabulary(%a: !a, %bytes: tensor<151936x2048xi8>, %c: tensor<?x151936xf32>)
    -> tensor<?x151936xf32> {
  %w = qgemm.unpack %bytes : tensor<151936x2048xi8> -> tensor<151936x4096xi4>
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : tensor<151936x4096xi4>) into %c : tensor<?x151936xf32>
  return %d : tensor<?x151936xf32>
}

// CHECK-LABEL: @static_rows
// CHECK: qgemm.quantize
// CHECK: rhs(%{{.*}} : tensor<4096x4096xf8E4M3FN>)
// CHECK-NOT: qtile.scaled_dot
func.func @static_rows(%a: tensor<8192x4096xf8E4M3FN>, %bytes: !bytes, %c: tensor<8192x4096xf32>)
    -> tensor<8192x4096xf32> {
  %w = qgemm.unpack %bytes : !bytes -> !w
  %d = qgemm.matmul lhs(%a : tensor<8192x4096xf8E4M3FN>) rhs(%w : !w) into %c : tensor<8192x4096xf32>
  return %d : tensor<8192x4096xf32>
}

// Three scales of 16 bits make rows that do not start on words.
// CHECK-LABEL: @narrow_scales
// CHECK: arith.cmpi sgt, %{{.*}}, %c32
// CHECK: arith.extf %{{.*}} : tensor<?x3xf16> to tensor<?x3xf32>
// CHECK: scale %{{.*}} : tensor<?x3xf32> per 1x128)
// CHECK: } else {
// CHECK: scale %{{.*}} : tensor<?x3xf16> per 1x128)
func.func @narrow_scales(%a: tensor<?x384xf8E4M3FN>, %s: tensor<?x3xf16>,
    %w: tensor<4096x384xf8E4M3FN>, %c: !c) -> !c {
  %d = qgemm.matmul lhs(%a : tensor<?x384xf8E4M3FN> scale %s : tensor<?x3xf16> per 1x128)
      rhs(%w : tensor<4096x384xf8E4M3FN>) into %c : !c
  return %d : !c
}

// -----

// A tuned schedule keeps its rows, and the tuner's rows reach only the product that takes them.
// CHECK-LABEL: @tuned
// CHECK: qtile.scaled_dot {{.*}}qtile.rows = array<i64: 6001, {{.*}}qtile.survey = 8000
// CHECK: qtile.scaled_dot {{.*}}{qtile.rows = array<i64: 0, 6000>}
module attributes {qtile.tuning = "{\22qgemm_tuning\22: 1, \22schedules\22: [{\22target\22: \22sm_90a\22, \22product\22: \22f8E4M3FN times i4 to f32\22, \22n\22: 4096, \22k\22: 4096, \22min_m\22: 4097, \22max_m\22: 6000, \22schedule\22: \22v1:\22}]}"} {
  func.func @tuned(%a: tensor<?x4096xf8E4M3FN>, %bytes: tensor<4096x2048xi8>, %c: tensor<?x4096xf32>)
      -> tensor<?x4096xf32> {
    %w = qgemm.unpack %bytes : tensor<4096x2048xi8> -> tensor<4096x4096xi4>
    %d = qgemm.matmul lhs(%a : tensor<?x4096xf8E4M3FN>) rhs(%w : tensor<4096x4096xi4>) into %c
        {qtile.survey = 8000} : tensor<?x4096xf32>
    return %d : tensor<?x4096xf32>
  }
}
