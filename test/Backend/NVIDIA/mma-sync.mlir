// RUN: qgemm-opt %s --qtile-lower-mma \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NATIVE --implicit-check-not=qtile.mma
// RUN: qgemm-opt %s --qtile-lower-mma=emulate \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EMULATED --implicit-check-not=kind::

// CHECK-LABEL: @mma_sync
// NATIVE: mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32
func.func @mma_sync(%a: vector<16xf8E4M3FN>, %w: vector<8xf8E5M2>, %sum: vector<4xf32>)
    -> vector<4xf32> {
  %d = qtile.mma #qnvidia.mma.sync<f8E4M3FN, f8E5M2, f32> %a, %w, %sum
      : vector<16xf8E4M3FN>, vector<8xf8E5M2> -> vector<4xf32>
  return %d : vector<4xf32>
}

// CHECK-LABEL: @block_scale
// NATIVE: m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0
// EMULATED-COUNT-4: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
func.func @block_scale(%a: vector<32xf4E2M1FN>, %w: vector<16xf4E2M1FN>, %s: vector<2xf8E8M0FNU>,
                       %sum: vector<4xf32>) -> vector<4xf32> {
  %d = qtile.mma #qnvidia.mma.block_scale<f4E2M1FN, f4E2M1FN, 32> %a, %w, %sum
      scales(%s, %s : vector<2xf8E8M0FNU>, vector<2xf8E8M0FNU>)
      : vector<32xf4E2M1FN>, vector<16xf4E2M1FN> -> vector<4xf32>
  return %d : vector<4xf32>
}
