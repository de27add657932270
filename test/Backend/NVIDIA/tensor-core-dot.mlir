// RUN: qgemm-opt %s --qtile-set-target=target=sm_120a --qtile-place-scales \
// RUN:   | FileCheck %s --implicit-check-not=qtile.scaled_dot

!floats = !qtile.view<f32>
!square = vector<16x16xf32>

// On tensor cores, a scale that the partial sum could take may be folded into the weights.
// CHECK-LABEL: @fold
// CHECK: qtile.kernel {{.*}}rhs in decoding
// CHECK-DAG: %[[VALUES:.*]] = qtile.decode signed %{{.*}} : {{.*}} to vector<16x32xbf16>
// CHECK-DAG: %[[SCALE:.*]] = qtile.decode signed %{{.*}} : {{.*}} to vector<16x1xbf16>
// CHECK: %[[WIDE:.*]] = vector.broadcast %[[SCALE]]
// CHECK: %[[W:.*]] = arith.mulf %[[VALUES]], %[[WIDE]]
// CHECK: %[[PARTIAL:.*]] = qtile.dot {{.*}}, %[[W]] :
// CHECK-NEXT: arith.addf %[[PARTIAL]],
func.func @fold(%p: !llvm.ptr, %stride: i64, %n: index, %a: vector<16x32xbf16>,
                %w: vector<16x32xf4E2M1FN>, %s: vector<16x1xf8E8M0FNU>) {
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,warps=1x1,operands=bf16,fold=yes">} {
    %zero = arith.constant dense<0.0> : !square
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !square {
      %next = qtile.scaled_dot lhs(%a : vector<16x32xbf16>)
          rhs(%w : vector<16x32xf4E2M1FN> scale %s : vector<16x1xf8E8M0FNU> per 1x32)
          into %sum {instruction = #qnvidia.mma.sync<bf16, bf16, f32>} : !square -> !square
      scf.yield %next : !square
    }
    qtile.store %d, %vd[%n, %n] : !square, !floats
  }
  return
}

// An f32 is three bf16 terms, and the least goes first. The later two hold 2^-40 of the whole, so
// that neither is a zero that meets an infinite weight.
// CHECK-LABEL: @terms
// CHECK-COUNT-2: vector.fma %arg3,
// CHECK: %[[LEAST:.*]] = qtile.dot {{.*}}, %arg4 :
// CHECK: %[[MIDDLE:.*]] = qtile.dot {{.*}}, %arg4 :
// CHECK: %[[REST:.*]] = arith.addf %[[MIDDLE]], %[[LEAST]]
// CHECK: %[[MOST:.*]] = qtile.dot {{.*}}, %arg4 :
// CHECK: arith.addf %[[MOST]], %[[REST]]
// CHECK-NOT: qtile.dot
// CHECK: scf.yield
func.func @terms(%p: !llvm.ptr, %stride: i64, %n: index, %a: vector<16x32xf32>,
                 %w: vector<16x32xbf16>) {
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,warps=1x1,operands=bf16">} {
    %zero = arith.constant dense<0.0> : !square
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !square {
      %next = qtile.scaled_dot lhs(%a : vector<16x32xf32>) rhs(%w : vector<16x32xbf16>)
          into %sum {instruction = #qnvidia.mma.sync<bf16, bf16, f32>} : !square -> !square
      scf.yield %next : !square
    }
    qtile.store %d, %vd[%n, %n] : !square, !floats
  }
  return
}

// Blackwell takes the codes and their scales as they are.
// CHECK-LABEL: @native
// CHECK: qtile.kernel {{.*}}lhs in the instruction, rhs in the instruction
// CHECK-NOT: qtile.decode
// CHECK: %[[A:.*]] = qtile.with_scales %arg3, %arg5
// CHECK: %[[W:.*]] = qtile.with_scales %arg4, %arg6
// CHECK: qtile.dot #qnvidia.mma.block_scale{{.*}} %[[A]], %[[W]] :
!fp4 = vector<16x64xf4E2M1FN>
!powers = vector<16x64xf8E8M0FNU>
func.func @native(%p: !llvm.ptr, %stride: i64, %n: index, %a: !fp4, %w: !fp4,
                  %sa: !powers, %sw: !powers) {
  %vd = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !floats
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.block_scale,warps=1x1">} {
    %zero = arith.constant dense<0.0> : !square
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !square {
      %next = qtile.scaled_dot lhs(%a : !fp4 scale %sa : !powers per 1x32)
          rhs(%w : !fp4 scale %sw : !powers per 1x32)
          into %sum {instruction = #qnvidia.mma.block_scale<f4E2M1FN, f4E2M1FN, 32>}
          : !square -> !square
      scf.yield %next : !square
    }
    qtile.store %d, %vd[%n, %n] : !square, !floats
  }
  return
}
