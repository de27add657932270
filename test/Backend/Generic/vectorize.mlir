// REQUIRES: x86-backend
// RUN: qgemm-opt %s --qtile-set-target=target=avx2 --qgeneric-vectorize \
// RUN:   | FileCheck %s --implicit-check-not=qtile.load \
// RUN:   --implicit-check-not=qtile.store --implicit-check-not=qtile.dot

// CHECK-LABEL: @elementwise
// CHECK: scf.for {{.*}} step %c1
// CHECK: scf.for {{.*}} step %c8
// CHECK: %[[X:.*]] = qtile.read {{.*}} <[c mod 8]> {{.*}}-> vector<8xf32>
// CHECK: %[[Y:.*]] = arith.negf %[[X]] : vector<8xf32>
// CHECK: qtile.write %[[Y]], {{.*}} <[c mod 8]>
func.func @elementwise(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x32x1,vector=1x8">} {
    %x = qtile.load %v[%i, %i] : !qtile.view<f32> -> vector<4x32xf32>
    %y = arith.negf %x : vector<4x32xf32>
    qtile.store %y, %v[%i, %i] : vector<4x32xf32>, !qtile.view<f32>
  }
  return
}

// The innermost loop carries a register tile of 3 x 1 accumulators.
// CHECK-LABEL: @product
// CHECK: qtile.mma_begin
// CHECK: scf.for {{.*}} -> (vector<8xi32>, vector<8xi32>, vector<8xi32>) {
// CHECK-COUNT-3: qtile.mma #qx86.vpdpbusd<8> {{.*}} : vector<4xi8>, vector<32xi8>
// CHECK: scf.yield
// CHECK-COUNT-3: qtile.mma_finish
// CHECK-COUNT-3: qtile.write {{.*}} : vector<8xi32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %bytes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %sums = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  qtile.kernel attributes {
      schedule = #qtile.schedule<"v1:instruction=vpdpbusd,tile=6x16x128,vector=1x8,registers=3x1,copy=plain">} {
    %a = qtile.load %bytes[%i, %i] : !qtile.view<i8> -> vector<6x128xi8>
    %w = qtile.load %bytes[%i, %i] : !qtile.view<i8> -> vector<16x128xi8>
    %d = qtile.dot #qx86.vpdpbusd<8> %a, %w : vector<6x128xi8>, vector<16x128xi8> -> vector<6x16xi32>
    qtile.store %d, %sums[%i, %i] : vector<6x16xi32>, !qtile.view<i32>
  }
  return
}

// With weights up to 2, an i16 holds 64 steps of 4. Then it is widened.
// CHECK-LABEL: @narrow_accumulators
// CHECK: scf.for {{.*}} step %c256{{.*}} -> (vector<8xi32>)
// CHECK: scf.for {{.*}} -> (vector<16xi16>)
// CHECK: qtile.mma_finish {{.*}} : vector<16xi16> -> vector<8xi32>
// CHECK: arith.addi {{.*}} : vector<8xi32>
func.func @narrow_accumulators(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %bytes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %sums = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=vpmaddubsw,tile=1x8x1024,vector=1x8">} {
    %a = qtile.load %bytes[%i, %i] : !qtile.view<i8> -> vector<1x1024xi8>
    %w = qtile.load %bytes[%i, %i] : !qtile.view<i8> -> vector<8x1024xi8>
    %d = qtile.dot #qx86.vpmaddubsw<2> %a, %w
        : vector<1x1024xi8>, vector<8x1024xi8> -> vector<1x8xi32>
    qtile.store %d, %sums[%i, %i] : vector<1x8xi32>, !qtile.view<i32>
  }
  return
}

// A K loop that writes nothing goes inside the loops over register tiles. Rows
// that do not fill one get a lower one.
// CHECK-LABEL: @sums_in_registers
// CHECK: scf.for {{.*}} step %c2
// CHECK: scf.for {{.*}} step %c16{{.*}} -> (vector<8xf32>, vector<8xf32>) {
// CHECK-COUNT-8: qtile.mma #qx86.vpdpbusd<8>
// CHECK: arith.sitofp
// CHECK: scf.for {{.*}} step %c16{{.*}} -> (vector<8xf32>) {
func.func @sums_in_registers(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %bytes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %sums = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=vpdpbusd,tile=8x8x16,vector=1x8,registers=2x1">} {
    %zero = arith.constant dense<0.0> : vector<8x8xf32>
    %d = scf.for %k = %c0 to %n step %c16 iter_args(%sum = %zero) -> vector<8x8xf32> {
      %a = qtile.load %bytes[%i, %k] : !qtile.view<i8> -> vector<8x16xi8>
      %dot = qtile.dot #qx86.vpdpbusd<8> %a, %a : vector<8x16xi8>, vector<8x16xi8> -> vector<8x8xi32>
      %partial = arith.sitofp %dot : vector<8x8xi32> to vector<8x8xf32>
      %next = arith.addf %partial, %sum : vector<8x8xf32>
      scf.yield %next : vector<8x8xf32>
    }
    qtile.store %d, %sums[%i, %i] : vector<8x8xf32>, !qtile.view<f32>
  }
  return
}

// Tables replace the instruction, and give a column of 32 sums at a time.
// CHECK-LABEL: @tables
// CHECK-NOT: qtile.mma
// CHECK-COUNT-81: llvm.store {{.*}} : vector<32xi16>
// CHECK-NOT: qtile.mma
// CHECK: qtile.write {{.*}} <[r mod 32]> {{.*}}: vector<32xi32>
func.func @tables(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %bytes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i8>
  %codes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i2>
  %sums = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=table,tile=32x64x64,vector=1x8,copy=plain">} {
    %a = qtile.load %bytes[%i, %i] : !qtile.view<i8> -> vector<32x64xi8>
    %c = qtile.load %codes[%i, %i] : !qtile.view<i2> -> vector<64x64xi2>
    %w = arith.extui %c : vector<64x64xi2> to vector<64x64xi8>
    %d = qtile.dot #qgeneric.dot4<8> %a, %w : vector<32x64xi8>, vector<64x64xi8> -> vector<32x64xi32>
    qtile.store %d, %sums[%i, %i] : vector<32x64xi32>, !qtile.view<i32>
  }
  return
}
