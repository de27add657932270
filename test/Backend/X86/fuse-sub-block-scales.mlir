// RUN: qgemm-opt %s --qx86-fuse-sub-block-scales | FileCheck %s

// CHECK-LABEL: @byte_scales
// CHECK: vector.shuffle {{.*}} [0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14]
// CHECK: llvm.call_intrinsic "llvm.x86.avx2.pmadd.wd"(%arg0,
// CHECK-NOT: qtile.mma_finish
func.func @byte_scales(%sums: vector<16xi16>, %bytes: vector<8xi8>) -> vector<8xi32> {
  %wide = qtile.mma_finish #qx86.vpmaddubsw<15> %sums : vector<16xi16> -> vector<8xi32>
  %scales = arith.extsi %bytes : vector<8xi8> to vector<8xi32>
  %scaled = arith.muli %wide, %scales : vector<8xi32>
  return %scaled : vector<8xi32>
}

// These may not fit in 16 bits.
// CHECK-LABEL: @any_scales
// CHECK: arith.muli
func.func @any_scales(%sums: vector<16xi16>, %scales: vector<8xi32>) -> vector<8xi32> {
  %wide = qtile.mma_finish #qx86.vpmaddubsw<15> %sums : vector<16xi16> -> vector<8xi32>
  %scaled = arith.muli %wide, %scales : vector<8xi32>
  return %scaled : vector<8xi32>
}
