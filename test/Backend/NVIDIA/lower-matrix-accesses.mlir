// RUN: qgemm-opt %s --qnvidia-lower-matrix-accesses | FileCheck %s

!codes = !qtile.view<f8E5M2>

// CHECK-LABEL: @matrices
// CHECK: nvvm.read.ptx.sreg.laneid
// CHECK: arith.xori
// CHECK: nvvm.ldmatrix {{.*}}num = 4
// CHECK: nvvm.ldmatrix {{.*}}num = 2
func.func @matrices(%shared: !llvm.ptr<3>, %n: index) -> (vector<16xf8E5M2>, vector<8xf8E5M2>) {
  %c0 = arith.constant 0 : index
  %c128 = arith.constant 128 : i64
  %slot = qtile.view %shared[%n, %n] stride %c128 {scratch, swizzle = 128} : !llvm.ptr<3> -> !codes
  %a = qnvidia.ldmatrix %slot[%c0, %c0] <[c/16 mod 2, r/8 mod 2, c mod 4]>
      : !codes -> vector<16xf8E5M2>
  %w = qnvidia.ldmatrix %slot[%c0, %c0] <[c/16 mod 2, c mod 4]> : !codes -> vector<8xf8E5M2>
  return %a, %w : vector<16xf8E5M2>, vector<8xf8E5M2>
}

// In units of 16 bytes, 8 rows are 0x40 apart and column 32 is at 2.
// CHECK-LABEL: @descriptor
// CHECK: llvm.ptrtoint %arg0
// CHECK: arith.constant [[#0x4000004000000002]] : i64
func.func @descriptor(%shared: !llvm.ptr<3>, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : i64
  %slot = qtile.view %shared[%n, %n] stride %c128 {scratch, swizzle = 128} : !llvm.ptr<3> -> !codes
  %descriptor = qnvidia.wgmma_descriptor %slot[%c0, %c32] : !codes
  return %descriptor : i64
}

// Rows of 64 bytes are mode 2, in the top two bits.
// CHECK-LABEL: @narrow_descriptor
// CHECK: arith.constant -[[#0x8000000000000000 - 0x2000000000]] : i64
func.func @narrow_descriptor(%shared: !llvm.ptr<3>, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : i64
  %slot = qtile.view %shared[%n, %n] stride %c64 {scratch, swizzle = 64} : !llvm.ptr<3> -> !codes
  %descriptor = qnvidia.wgmma_descriptor %slot[%c0, %c0] : !codes
  return %descriptor : i64
}

// Where a lane's pairs lie down a column, stmatrix transposes.
// CHECK-LABEL: @write_matrices
// CHECK: nvvm.stmatrix {{.*}}layout<row>
// CHECK: nvvm.stmatrix {{.*}}layout<col>
func.func @write_matrices(%shared: !llvm.ptr<3>, %n: index, %x: vector<8xbf16>) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : i64
  %buffer = qtile.view %shared[%n, %n] stride %c32 {scratch} : !llvm.ptr<3> -> !qtile.view<bf16>
  qnvidia.stmatrix %x, %buffer[%c0, %c0] <[c/8 mod 2, r/8 mod 2, c mod 2]>
      : vector<8xbf16>, !qtile.view<bf16>
  qnvidia.stmatrix %x, %buffer[%c0, %c0] <[r/8 mod 2, c/8 mod 2, r mod 2]>
      : vector<8xbf16>, !qtile.view<bf16>
  return
}
