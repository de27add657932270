// DEFINE: %{check} = FileCheck %s --implicit-check-not=qtile.pipeline --implicit-check-not=qtile.warp_specialize
// RUN: qgemm-opt %s --qtile-set-target=target=sm_90a --qnvidia-lower-pipelines \
// RUN:   --qnvidia-lower-warp-specialize | %{check} -DWAIT=try_wait
// RUN: qgemm-opt %s --qtile-set-target=target=sm_89 --qnvidia-lower-pipelines \
// RUN:   --qnvidia-lower-warp-specialize | %{check} -DWAIT=test_wait

// A stage is full, and then free, when all 64 threads have arrived.
// CHECK-LABEL: @one_role
// CHECK: qtile.alloc 32 align 8 : <3>
// CHECK-COUNT-4: nvvm.mbarrier.init %{{.*}}, %c64_i32
// CHECK: nvvm.barrier
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: nvvm.cp.async.mbarrier.arrive
// CHECK: arith.xori
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: mbarrier.arrive.shared.b64
// CHECK: arith.xori
func.func @one_role() {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,warps=2x1,copy=cp.async">} {
    %pipeline = qtile.pipeline 2
    %free = qtile.producer_acquire %pipeline
    qtile.producer_commit %pipeline {async_copies}
    %full = qtile.consumer_wait %pipeline
    qtile.consumer_release %pipeline
  }
  return
}

// One thread fills a stage. Its block's 256 threads free it, and the other block's 8 warps.
// CHECK-LABEL: @roles_in_a_cluster
// CHECK-DAG: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK-DAG: nvvm.mbarrier.init %{{.*}}, %c264_i32
// CHECK: nvvm.cluster.wait
// CHECK: scf.if
// CHECK: nvvm.setmaxregister increase
// CHECK: mbarrier.arrive.shared.b64
// CHECK: mbarrier.arrive.shared::cluster
// CHECK: else
// CHECK: nvvm.setmaxregister decrease
// CHECK: mbarrier.arrive.expect_tx{{.*}}%c4096_i32
// CHECK: nvvm.cluster.wait
func.func @roles_in_a_cluster() {
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=wgmma,warps=8x1,copy=tma,roles=yes,cluster=2">} {
    %pipeline = qtile.pipeline 1
    qtile.warp_specialize warps [8, 4] registers [232, 40] {
      %full = qtile.consumer_wait %pipeline
      qtile.consumer_release %pipeline
    }, {
      %free = qtile.producer_acquire %pipeline
      qtile.producer_commit %pipeline {bulk_bytes = 4096, multicast}
    }
  }
  return
}

// CHECK-LABEL: @skipped_bytes
// CHECK: %[[BYTES:.*]] = arith.subi %c4096_i32
// CHECK: mbarrier.arrive.expect_tx{{.*}}%[[BYTES]]
func.func @skipped_bytes(%skipped: index) {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,copy=tma">} {
    %pipeline = qtile.pipeline 1
    %free = qtile.producer_acquire %pipeline
    qtile.producer_commit %pipeline less %skipped {bulk_bytes = 4096}
  }
  return
}

// The writers fence before they say that the stage is full.
// CHECK-LABEL: @wgmma_reads_what_threads_wrote
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: fence.proxy.async
// CHECK: mbarrier.arrive.shared.b64
// CHECK: mbarrier.[[WAIT]].parity
func.func @wgmma_reads_what_threads_wrote() {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,copy=plain">} {
    %pipeline = qtile.pipeline 1
    %free = qtile.producer_acquire %pipeline
    qtile.producer_commit %pipeline {stores}
    %full = qtile.consumer_wait %pipeline
    qtile.consumer_release %pipeline
  }
  return
}

// What cp.async writes lands later, so the readers fence.
// CHECK-LABEL: @wgmma_reads_async_copies
// CHECK: nvvm.cp.async.mbarrier.arrive
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: fence.proxy.async
func.func @wgmma_reads_async_copies() {
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,copy=cp.async">} {
    %pipeline = qtile.pipeline 1
    %free = qtile.producer_acquire %pipeline
    qtile.producer_commit %pipeline {async_copies}
    %full = qtile.consumer_wait %pipeline
    qtile.consumer_release %pipeline
  }
  return
}

// A stage is full after one arrival from the TMA warp, and 32 from the other that copies.
// Neither stands in for the other.
// CHECK-LABEL: @tma_warp
// CHECK: nvvm.mbarrier.init %{{.*}}, %c33_i32
// CHECK: else
// CHECK: mbarrier.arrive.expect_tx
// CHECK-NOT: mbarrier.arrive
// CHECK: nvvm.cp.async.mbarrier.arrive
// CHECK-NOT: mbarrier.arrive
// CHECK: return
func.func @tma_warp(%is_last: i1) {
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,copy=tma,roles=yes,copiers=2">} {
    %pipeline = qtile.pipeline 1
    qtile.warp_specialize warps [4, 2] {
      %full = qtile.consumer_wait %pipeline
      qtile.consumer_release %pipeline
    }, {
      scf.if %is_last {
        %free = qtile.producer_acquire %pipeline
        qtile.producer_commit %pipeline {bulk_bytes = 4096}
      } else {
        %free = qtile.producer_acquire %pipeline
        qtile.producer_commit %pipeline {async_copies}
      }
    }
  }
  return
}
