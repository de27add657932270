// RUN: qgemm-opt %s --qtile-lower-mma \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NATIVE --implicit-check-not=qtile.mma
// RUN: qgemm-opt %s --qtile-lower-mma=emulate \
// RUN:   | FileCheck %s --check-prefixes=CHECK,EMULATED --implicit-check-not=llvm.x86

// The weights are the unsigned operand, which comes first.
// CHECK-LABEL: @vpdpbusd
// NATIVE: "llvm.x86.avx512.vpdpbusd.512"(%arg2, %arg1, %
// EMULATED-COUNT-4: arith.muli {{.*}} : vector<16xi32>
func.func @vpdpbusd(%a: vector<4xi8>, %w: vector<64xi8>, %sum: vector<16xi32>) -> vector<16xi32> {
  %d = qtile.mma #qx86.vpdpbusd<16> %a, %w, %sum : vector<4xi8>, vector<64xi8> -> vector<16xi32>
  return %d : vector<16xi32>
}

// CHECK-LABEL: @vpmaddubsw
// CHECK: arith.constant dense<0> : vector<16xi16>
// NATIVE: "llvm.x86.avx2.pmadd.ub.sw"(%arg1, %
// EMULATED-COUNT-2: arith.muli {{.*}} : vector<16xi16>
// CHECK: arith.extsi {{.*}} to vector<16xi32>
// CHECK: arith.addi {{.*}} : vector<8xi32>
func.func @vpmaddubsw(%a: vector<4xi8>, %w: vector<32xi8>) -> vector<8xi32> {
  %zero = qtile.mma_begin(#qx86.vpmaddubsw<2>) : vector<16xi16>
  %pairs = qtile.mma #qx86.vpmaddubsw<2> %a, %w, %zero
      : vector<4xi8>, vector<32xi8> -> vector<16xi16>
  %d = qtile.mma_finish #qx86.vpmaddubsw<2> %pairs : vector<16xi16> -> vector<8xi32>
  return %d : vector<8xi32>
}
