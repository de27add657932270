// Layouts whose slots in shared memory are wider than their elements suggest.

// REQUIRES: nvidia-backend
// RUN: qgemm-run %s --entry odd_row --target sm_90a --simulate --check \
// RUN:   --schedule v1:tile=16x64x256,swap=yes,copy=plain
// A row of storage has 212 bytes, which TMA's widest units do not cover.
func.func @odd_row(%a: tensor<2x106xi8>, %stored: tensor<1x212xi8>, %d: tensor<2x3xf32>)
    -> tensor<2x3xf32> {
  %w = qgemm.unpack %stored : tensor<1x212xi8>
      as #qgemm.layout<(r, c) -> [r/4, c/2, r mod 4, c mod 2]> -> tensor<3x106xi4>
  %0 = qgemm.matmul lhs(%a : tensor<2x106xi8>) rhs(%w : tensor<3x106xi4>) into %d : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// RUN: qgemm-compile %s --entry a_byte_each --target sm_89 --emit ptx -o /dev/null --explain \
// RUN:   --schedule v1:tile=64x64x128 | FileCheck %s
// Six stages of 16 KiB fill the 99 KiB.
// CHECK: stages=6
// CHECK: shared_bytes: 98400
func.func @a_byte_each(%stored: tensor<64x4096xi8>, %d: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %w = qgemm.unpack %stored : tensor<64x4096xi8>
      as #qgemm.layout<(r, c) -> [r, c], 1 per 8> -> tensor<64x4096xi4>
  %0 = qgemm.matmul lhs(%w : tensor<64x4096xi4>) rhs(%w : tensor<64x4096xi4>) into %d
      : tensor<64x64xf32>
  return %0 : tensor<64x64xf32>
}
