// DEFINE: %{lower} = qgemm-opt --qgemm-to-nvvm=target=sm_90a -o /dev/null \
// DEFINE:   --mlir-print-ir-after=qnvidia-distribute 2>&1 | FileCheck %s

// The consumer starts the residual's load beside its MMAs, and reads it where the result then goes.
// RUN: sed s/FIELDS/tile=128x16/ %s | %{lower}
// RUN: sed s/FIELDS/tile=128x16,split=2/ %s | %{lower}
// RUN: sed s/FIELDS/tile=128x16,stream_k=132/ %s | %{lower}
// CHECK: qtile.mma
// CHECK: cp.async.bulk.wait_group.read{{.*}}cp.async.bulk.tensor.2d.shared::cta.global
// CHECK-NEXT: qtile.mma_finish
// CHECK: mbarrier.try_wait
// CHECK: qnvidia.ldmatrix
// CHECK: qnvidia.stmatrix

func.func @f(%a: tensor<?x512xf8E4M3FN>, %w: tensor<256x512xf8E4M3FN>,
             %residual: tensor<?x256xbf16>) -> tensor<?x256xbf16> {
  %d = qgemm.matmul lhs(%a : tensor<?x512xf8E4M3FN>) rhs(%w : tensor<256x512xf8E4M3FN>)
      into %residual {qgemm.schedule = "v1:FIELDS,store=tma"} : tensor<?x256xbf16>
  return %d : tensor<?x256xbf16>
}
