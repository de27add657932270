// With K = 0 the main loop never runs, whatever the schedule does to it.

// REQUIRES: nvidia-backend
// DEFINE: %{schedule} = v1:tile=128x128x128,copy=plain,stages=1,unroll=2
// DEFINE: %{compile} = qgemm-compile %s --emit cubin -o %t.cubin --schedule %{schedule} --target
// RUN: %{compile} sm_80
// RUN: %{compile} sm_90a
// RUN: qgemm-run %s --schedule %{schedule} --target sm_90a --simulate --check | FileCheck %s
// CHECK: check result0: passed

// Both roles keep their side of the pipeline, so each barrier expects its arrivals.
// RUN: qgemm-compile %s --emit ptx --schedule v1:tile=128x128x128,roles=yes,unroll=2 --target sm_90a \
// RUN:   | FileCheck %s --check-prefix=ROLES
// ROLES: mov.b32 [[CONSUMERS:%r[0-9]+]], 256;
// ROLES-NEXT: mbarrier.init.shared.b64 {{.*}}, [[CONSUMERS]];

!a = tensor<5x0xf8E4M3FN>
!w = tensor<128x0xf8E4M3FN>
!d = tensor<5x128xf32>
func.func @empty(%a: !a, %w: !w, %c: !d) -> !d {
  %d = qgemm.matmul lhs(%a : !a) rhs(%w : !w) into %c : !d
  return %d : !d
}
