// DEFINE: %{check} = FileCheck %s --implicit-check-not=qtile.ring --implicit-check-not=qtile.roles
// RUN: qgemm-opt %s --qtile-lower-rings=target=sm_90a | %{check} -DWAIT=try_wait
// RUN: qgemm-opt %s --qtile-lower-rings=target=sm_89 | %{check} -DWAIT=test_wait

// A slot is full, and then free, when all 64 threads have arrived.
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
  qtile.kernel attributes {schedule = "v1:instruction=mma.sync,warps=2x1,copy=cp.async"} {
    %ring = qtile.ring 2
    %free = qtile.acquire %ring
    qtile.commit %ring {async_copies}
    %full = qtile.wait %ring
    qtile.release %ring
  }
  return
}

// One thread fills a slot. Its block's 256 threads free it, and the other block's 8 warps.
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
      schedule = "v1:instruction=wgmma,warps=8x1,copy=tma,roles=yes,cluster=2"} {
    %ring = qtile.ring 1
    qtile.roles producer {
      %free = qtile.acquire %ring
      qtile.commit %ring {tma_bytes = 4096}
    } consumer {
      %full = qtile.wait %ring
      qtile.release %ring
    }
  }
  return
}

// CHECK-LABEL: @skipped_bytes
// CHECK: %[[BYTES:.*]] = arith.subi %c4096_i32
// CHECK: mbarrier.arrive.expect_tx{{.*}}%[[BYTES]]
func.func @skipped_bytes(%skipped: index) {
  qtile.kernel attributes {schedule = "v1:instruction=wgmma,warps=4x1,copy=tma"} {
    %ring = qtile.ring 1
    %free = qtile.acquire %ring
    qtile.commit %ring less %skipped {tma_bytes = 4096}
  }
  return
}

// The writers fence before they say that the slot is full.
// CHECK-LABEL: @wgmma_reads_what_threads_wrote
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: fence.proxy.async
// CHECK: mbarrier.arrive.shared.b64
// CHECK: mbarrier.[[WAIT]].parity
func.func @wgmma_reads_what_threads_wrote() {
  qtile.kernel attributes {schedule = "v1:instruction=wgmma,warps=4x1,copy=plain"} {
    %ring = qtile.ring 1
    %free = qtile.acquire %ring
    qtile.commit %ring {stores}
    %full = qtile.wait %ring
    qtile.release %ring
  }
  return
}

// What cp.async writes lands later, so the readers fence.
// CHECK-LABEL: @wgmma_reads_async_copies
// CHECK: nvvm.cp.async.mbarrier.arrive
// CHECK: mbarrier.[[WAIT]].parity
// CHECK: fence.proxy.async
func.func @wgmma_reads_async_copies() {
  qtile.kernel attributes {schedule = "v1:instruction=wgmma,warps=4x1,copy=cp.async"} {
    %ring = qtile.ring 1
    %free = qtile.acquire %ring
    qtile.commit %ring {async_copies}
    %full = qtile.wait %ring
    qtile.release %ring
  }
  return
}

// A slot is full after one arrival from the TMA warp, and 32 from the other that copies.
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
      schedule = "v1:instruction=wgmma,warps=4x1,copy=tma,roles=yes,copiers=2"} {
    %ring = qtile.ring 1
    qtile.roles producer {
      scf.if %is_last {
        %free = qtile.acquire %ring
        qtile.commit %ring {tma_bytes = 4096}
      } else {
        %free = qtile.acquire %ring
        qtile.commit %ring {async_copies}
      }
    } consumer {
      %full = qtile.wait %ring
      qtile.release %ring
    }
  }
  return
}
