// RUN: qgemm-opt %s --qtile-set-target=target=sm_90a --qnvidia-lower-pipelines \
// RUN:   --qnvidia-lower-warp-specialize --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=qtile.warp_specialize

// Two roles consume and two produce. A stage is full after one arrival for TMA and one from each of
// the 128 threads that store, and empty after one from each of the 384 consumers.
// CHECK-LABEL: @four_roles
// CHECK: qtile.kernel {{.*}}warps = 20
// CHECK-DAG: nvvm.mbarrier.init %{{.*}}, %c129_i32
// CHECK-DAG: nvvm.mbarrier.init %{{.*}}, %c384_i32
// CHECK: arith.cmpi slt, %[[WARP:.*]], %c8
// CHECK: nvvm.setmaxregister increase 152
// CHECK: arith.cmpi slt, %[[WARP]], %c12
// CHECK: nvvm.setmaxregister increase 104
// CHECK: arith.cmpi slt, %[[WARP]], %c16
// CHECK: nvvm.setmaxregister decrease 48
// CHECK: mbarrier.arrive.shared.b64
// CHECK: nvvm.setmaxregister decrease 24
// CHECK: arith.cmpi slt, %[[WARP]], %c19
// The last role's three warps start at warp 16, which is one past a multiple of three.
// CHECK: %[[FROM_FIRST:.*]] = arith.subi %{{.*}}, %c1
// CHECK: arith.remui %[[FROM_FIRST]], %c3
// CHECK: mbarrier.arrive.expect_tx
func.func @four_roles() {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:warps=8x1,copy=tma">} {
    %pipeline = qtile.pipeline 1
    qtile.warp_specialize warps [8, 4, 4, 3] registers [152, 104, 48, 24] {
      %full = qtile.consumer_wait %pipeline
      qtile.consumer_release %pipeline
    }, {
      %full = qtile.consumer_wait %pipeline
      qtile.consumer_release %pipeline
    }, {
      %empty = qtile.producer_acquire %pipeline
      qtile.producer_commit %pipeline {stores}
    }, {
      %empty = qtile.producer_acquire %pipeline
      qtile.producer_commit %pipeline {bulk_bytes = 4096}
    }
  }
  return
}

// -----

func.func @too_many_warps() {
  qtile.kernel {
    // expected-error @below {{needs at most 32 warps}}
    qtile.warp_specialize warps [32, 1] {}, {}
  }
  return
}

// -----

func.func @shared_warpgroup() {
  qtile.kernel {
    // expected-error @below {{role 0 needs whole warpgroups, but has 2 warps}}
    qtile.warp_specialize warps [2, 2] registers [40, 80] {}, {}
  }
  return
}

// -----

func.func @odd_registers() {
  qtile.kernel {
    // expected-error @below {{gives role 0 100 registers, but needs a multiple of 8}}
    qtile.warp_specialize warps [4, 4] registers [100, 40] {}, {}
  }
  return
}

// -----

func.func @too_many_registers() {
  qtile.kernel {
    // expected-error @below {{520 registers a thread in all, but they start with 504}}
    qtile.warp_specialize warps [8, 4] registers [240, 40] {}, {}
  }
  return
}
