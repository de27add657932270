// RUN: qgemm-opt %s --qtile-select-instructions \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NATIVE --implicit-check-not=qtile.mma
// RUN: qgemm-opt %s --qtile-select-instructions=stand-ins \
// RUN:   | FileCheck %s --check-prefixes=CHECK,STAND-IN --implicit-check-not=llvm.x86

// CHECK-LABEL: @fma
// CHECK: vector.fma %{{.*}}, %arg1, %arg2 : vector<8xf32>
func.func @fma(%a: vector<1xf32>, %w: vector<8xf32>, %sum: vector<8xf32>) -> vector<8xf32> {
  %d = qtile.mma #qtile.fma<8, f32> %a, %w, %sum : vector<1xf32>, vector<8xf32> -> vector<8xf32>
  return %d : vector<8xf32>
}

// CHECK-LABEL: @integer_fma
// CHECK: arith.muli {{.*}} : vector<8xi32>
// CHECK: arith.addi {{.*}} : vector<8xi32>
func.func @integer_fma(%a: vector<1xi32>, %w: vector<8xi32>, %sum: vector<8xi32>) -> vector<8xi32> {
  %d = qtile.mma #qtile.fma<8, i32> %a, %w, %sum : vector<1xi32>, vector<8xi32> -> vector<8xi32>
  return %d : vector<8xi32>
}

// CHECK-LABEL: @dot4
// CHECK-COUNT-4: arith.muli {{.*}} : vector<4xi32>
func.func @dot4(%a: vector<4xi8>, %w: vector<16xi8>, %sum: vector<4xi32>) -> vector<4xi32> {
  %d = qtile.mma #qtile.dot4<4> %a, %w, %sum : vector<4xi8>, vector<16xi8> -> vector<4xi32>
  return %d : vector<4xi32>
}

// The weights are the unsigned operand, which comes first.
// CHECK-LABEL: @vpdpbusd
// NATIVE: "llvm.x86.avx512.vpdpbusd.512"(%arg2, %arg1, %
// STAND-IN-COUNT-4: arith.muli {{.*}} : vector<16xi32>
func.func @vpdpbusd(%a: vector<4xi8>, %w: vector<64xi8>, %sum: vector<16xi32>) -> vector<16xi32> {
  %d = qtile.mma #qtile.vpdpbusd<16> %a, %w, %sum : vector<4xi8>, vector<64xi8> -> vector<16xi32>
  return %d : vector<16xi32>
}

// CHECK-LABEL: @vpmaddubsw
// CHECK: arith.constant dense<0> : vector<16xi16>
// NATIVE: "llvm.x86.avx2.pmadd.ub.sw"(%arg1, %
// STAND-IN-COUNT-2: arith.muli {{.*}} : vector<16xi16>
// CHECK: arith.extsi {{.*}} to vector<16xi32>
// CHECK: arith.addi {{.*}} : vector<8xi32>
func.func @vpmaddubsw(%a: vector<4xi8>, %w: vector<32xi8>) -> vector<8xi32> {
  %zero = qtile.mma_begin(#qtile.vpmaddubsw<2>) : vector<16xi16>
  %pairs = qtile.mma #qtile.vpmaddubsw<2> %a, %w, %zero
      : vector<4xi8>, vector<32xi8> -> vector<16xi16>
  %d = qtile.mma_finish #qtile.vpmaddubsw<2> %pairs : vector<16xi16> -> vector<8xi32>
  return %d : vector<8xi32>
}

// CHECK-LABEL: @mma_sync
// NATIVE: mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32
func.func @mma_sync(%a: vector<16xf8E4M3FN>, %w: vector<8xf8E5M2>, %sum: vector<4xf32>)
    -> vector<4xf32> {
  %d = qtile.mma #qtile.mma_sync<f8E4M3FN, f8E5M2, f32> %a, %w, %sum
      : vector<16xf8E4M3FN>, vector<8xf8E5M2> -> vector<4xf32>
  return %d : vector<4xf32>
}

// The first step overwrites the registers, which ptxas must be made to notice. The sums are read
// after the wait.
// CHECK-LABEL: @wgmma
// NATIVE: nvvm.wgmma.fence.aligned
// NATIVE: mov.pred keep, 0;{{.*}}wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e5m2
// NATIVE-NOT: commit
// NATIVE: mov.pred keep, 1;{{.*}}wgmma.mma_async
// NATIVE: nvvm.wgmma.commit.group.sync.aligned
// NATIVE: pmevent.mask 0;
// NATIVE: nvvm.wgmma.wait.group.sync.aligned 0
// NATIVE: llvm.extractvalue
#wgmma = #qtile.wgmma<8, f8E4M3FN, f8E5M2, f32>
!flying = !qtile.in_flight<vector<4xf32>>
func.func @wgmma(%a: i64, %w: i64, %p: !llvm.ptr) {
  qtile.kernel {
    %empty = qtile.mma_begin(#wgmma) : !flying
    %first = qtile.mma #wgmma %a, %w, %empty : i64, i64 -> !flying
    %second = qtile.mma #wgmma %a, %w, %first : i64, i64 -> !flying
    %d = qtile.mma_finish #wgmma %second : !flying -> vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}

// Two totals may start alike, so ptxas could confuse their first updates, but not a later one.
// CHECK-LABEL: @wgmma_updates
// NATIVE-COUNT-2: pmevent
// NATIVE-NOT: pmevent
// NATIVE: return
func.func @wgmma_updates(%a: i64, %w: i64, %p: !llvm.ptr, %scale: vector<4xf32>) {
  qtile.kernel {
    %zero = arith.constant dense<0.0> : vector<4xf32>
    %e0 = qtile.mma_begin(#wgmma) : !flying
    %f0 = qtile.mma #wgmma %a, %w, %e0 : i64, i64 -> !flying
    %s0 = qtile.mma_finish #wgmma %f0 : !flying -> vector<4xf32>
    %gate = vector.fma %scale, %s0, %zero : vector<4xf32>
    %e1 = qtile.mma_begin(#wgmma) : !flying
    %f1 = qtile.mma #wgmma %w, %a, %e1 : i64, i64 -> !flying
    %s1 = qtile.mma_finish #wgmma %f1 : !flying -> vector<4xf32>
    %up = vector.fma %scale, %s1, %zero : vector<4xf32>
    %e2 = qtile.mma_begin(#wgmma) : !flying
    %f2 = qtile.mma #wgmma %a, %a, %e2 : i64, i64 -> !flying
    %s2 = qtile.mma_finish #wgmma %f2 : !flying -> vector<4xf32>
    %later = vector.fma %scale, %s2, %gate : vector<4xf32>
    %d = arith.subf %later, %up : vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}

// A sum that goes on overwrites nothing. Each wait leaves the later groups in flight.
// CHECK-LABEL: @wgmma_goes_on
// NATIVE: mov.pred keep, 1;
// NATIVE-NEXT: nvvm.wgmma.commit.group.sync.aligned
// NATIVE: mov.pred keep, 1;
// NATIVE-NEXT: nvvm.wgmma.commit.group.sync.aligned
// NATIVE-NEXT: nvvm.wgmma.wait.group.sync.aligned 1
// NATIVE-NOT: llvm.extractvalue
// NATIVE: pmevent.mask 0;
// NATIVE: nvvm.wgmma.wait.group.sync.aligned 0
func.func @wgmma_goes_on(%a: i64, %w: i64, %sum: vector<4xf32>, %p: !llvm.ptr) {
  qtile.kernel {
    %begun = qtile.mma_begin(#wgmma) from(%sum : vector<4xf32>) : !flying
    %first = qtile.mma #wgmma %a, %w, %begun : i64, i64 -> !flying
    %second = qtile.mma #wgmma %a, %w, %first : i64, i64 -> !flying
    %unused = qtile.mma_finish #wgmma %first {pending = 1} : !flying -> vector<4xf32>
    %d = qtile.mma_finish #wgmma %second : !flying -> vector<4xf32>
    llvm.store %d, %p : vector<4xf32>, !llvm.ptr
  }
  return
}

// CHECK-LABEL: @block_scale
// NATIVE: m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0
// STAND-IN-COUNT-4: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
func.func @block_scale(%a: vector<32xf4E2M1FN>, %w: vector<16xf4E2M1FN>, %s: vector<2xf8E8M0FNU>,
                       %sum: vector<4xf32>) -> vector<4xf32> {
  %d = qtile.mma #qtile.mma_block_scale<f4E2M1FN, f4E2M1FN, 32> %a, %w, %sum
      scales(%s, %s : vector<2xf8E8M0FNU>, vector<2xf8E8M0FNU>)
      : vector<32xf4E2M1FN>, vector<16xf4E2M1FN> -> vector<4xf32>
  return %d : vector<4xf32>
}
