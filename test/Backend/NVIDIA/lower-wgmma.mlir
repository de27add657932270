// RUN: qgemm-opt %s --qnvidia-lower-wgmma | FileCheck %s --implicit-check-not=qtile.mma

// The first step overwrites the registers, which ptxas must be made to notice. The sums are read
// after the wait.
// CHECK-LABEL: @wgmma
// CHECK: nvvm.wgmma.fence.aligned
// CHECK: mov.pred keep, 0;{{.*}}wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e5m2
// CHECK-NOT: commit
// CHECK: mov.pred keep, 1;{{.*}}wgmma.mma_async
// CHECK: nvvm.wgmma.commit.group.sync.aligned
// CHECK: pmevent.mask 0;
// CHECK: nvvm.wgmma.wait.group.sync.aligned 0
// CHECK: llvm.extractvalue
#wgmma = #qnvidia.wgmma<8, f8E4M3FN, f8E5M2, f32>
!flying = !qtile.in_flight<vector<4xf32>>
func.func @wgmma(%a: i64, %w: i64, %p: !llvm.ptr) {
  qtile.kernel {
    %empty = qtile.mma_begin(#wgmma) : !flying
    %first = qtile.mma #wgmma %a, %w, %empty : i64, i64 -> !flying
    %second = qtile.mma #wgmma %a, %w, %first : i64, i64 -> !flying
    %d = qtile.mma_finish #wgmma %second : !flying -> vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}

// Two totals may start alike, so ptxas could confuse their first updates, but not a later one.
// CHECK-LABEL: @wgmma_updates
// CHECK-COUNT-2: pmevent
// CHECK-NOT: pmevent
// CHECK: return
func.func @wgmma_updates(%a: i64, %w: i64, %p: !llvm.ptr, %scale: vector<4xf32>) {
  qtile.kernel {
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %e0 = qtile.mma_begin(#wgmma) : !flying
    %f0 = qtile.mma #wgmma %a, %w, %e0 : i64, i64 -> !flying
    %s0 = qtile.mma_finish #wgmma %f0 : !flying -> vector<4xf32>
    %gate = vector.fma %scale, %s0, %zero : vector<4xf32>
    %e1 = qtile.mma_begin(#wgmma) : !flying
    %f1 = qtile.mma #wgmma %w, %a, %e1 : i64, i64 -> !flying
    %s1 = qtile.mma_finish #wgmma %f1 : !flying -> vector<4xf32>
    %up = vector.fma %scale, %s1, %zero : vector<4xf32>
    %e2 = qtile.mma_begin(#wgmma) : !flying
    %f2 = qtile.mma #wgmma %a, %a, %e2 : i64, i64 -> !flying
    %s2 = qtile.mma_finish #wgmma %f2 : !flying -> vector<4xf32>
    %later = vector.fma %scale, %s2, %gate : vector<4xf32>
    %d = arith.subf %later, %up : vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}

// A sum that goes on overwrites nothing. Each wait leaves the later groups in flight.
// CHECK-LABEL: @wgmma_goes_on
// CHECK: mov.pred keep, 1;
// CHECK-NEXT: nvvm.wgmma.commit.group.sync.aligned
// CHECK: mov.pred keep, 1;
// CHECK-NEXT: nvvm.wgmma.commit.group.sync.aligned
// CHECK-NEXT: nvvm.wgmma.wait.group.sync.aligned 1
// CHECK-NOT: llvm.extractvalue
// CHECK: pmevent.mask 0;
// CHECK: nvvm.wgmma.wait.group.sync.aligned 0
func.func @wgmma_goes_on(%a: i64, %w: i64, %sum: vector<4xf32>, %p: !llvm.ptr) {
  qtile.kernel {
    %begun = qtile.mma_begin(#wgmma) from(%sum : vector<4xf32>) : !flying
    %first = qtile.mma #wgmma %a, %w, %begun : i64, i64 -> !flying
    %second = qtile.mma #wgmma %a, %w, %first : i64, i64 -> !flying
    %unused = qtile.mma_finish #wgmma %first {pending = 1} : !flying -> vector<4xf32>
    %d = qtile.mma_finish #wgmma %second : !flying -> vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}
