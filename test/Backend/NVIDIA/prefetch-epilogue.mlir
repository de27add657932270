// DEFINE: %{lower} = qgemm-opt --qgemm-to-nvvm=target=sm_90a -o /dev/null \
// DEFINE:   --mlir-print-ir-after=qnvidia-prefetch-epilogue 2>&1 | FileCheck %s --implicit-check-not=prefetch.global

// After its copies, the producer asks for the residual, but not for the row scales.
// RUN: sed s/FIELDS/tile=128x128,store=direct/ %s | %{lower}
// CHECK: qtile.warp_specialize
// CHECK: }, {
// CHECK: qtile.producer_commit
// CHECK: prefetch.global.L2

// RUN: sed s/FIELDS/tile=128x128,store=direct,prefetch=0/ %s | %{lower} --check-prefix=NONE
// RUN: sed s/FIELDS/tile=128x128,store=tma/ %s | %{lower} --check-prefix=NONE
// RUN: sed s/FIELDS/tile=64x64,store=direct/ %s | %{lower} --check-prefix=NONE
// NONE: qtile.warp_specialize

func.func @f(%a: tensor<?x512xf8E4M3FN>, %scale: tensor<?x1xf32>, %w: tensor<256x512xf8E4M3FN>,
             %residual: tensor<?x256xf32>) -> tensor<?x256xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x512xf8E4M3FN> scale %scale : tensor<?x1xf32> per 1x*)
      rhs(%w : tensor<256x512xf8E4M3FN>) into %residual {qgemm.schedule = "v1:FIELDS"}
      : tensor<?x256xf32>
  return %d : tensor<?x256xf32>
}
