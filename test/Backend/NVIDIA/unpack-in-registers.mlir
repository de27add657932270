// RUN: qgemm-opt %s --qtile-set-target=target=sm_89 --qnvidia-unpack-in-registers \
// RUN:   --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=qtile.decode --implicit-check-not=qtile.read

// One word holds all eight codes, with each pair 16 bits apart, so no byte has to move.
// A code in the fraction of 1024 counts ones, and flipping its sign bit adds 8.
// CHECK-LABEL: @int4_to_f16
// CHECK: llvm.load {{.*}} -> vector<1xi32>
// CHECK-NOT: prmt
// CHECK-DAG: arith.constant [[#0x000F000F]] : i32
// CHECK-DAG: arith.constant [[#0x64086408]] : i32
// CHECK-COUNT-4: lop3.b32
// CHECK: %[[BASE:.*]] = arith.constant dense<1.032000e+03> : vector<8xf16>
// CHECK: arith.subf %{{.*}}, %[[BASE]]
func.func @int4_to_f16(%shared: !llvm.ptr<3>, %n: index) -> vector<8xf16> {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : i64
  %slot = qtile.view %shared[%n, %n] stride %c64 {scratch} : !llvm.ptr<3> -> !qtile.view<i4>
  %codes = qtile.read %slot[%c0, %c0] <[c mod 4, c/4 mod 2]> : !qtile.view<i4> -> vector<8xi4>
  %values = qtile.decode signed %codes : vector<8xi4> to vector<8xf16>
  return %values : vector<8xf16>
}

// High bits join their codes as integers, and one subtraction takes away 128 and the zero point.
// CHECK-LABEL: @high_bits
// CHECK: lop3.b32 $0, $1, $2, $3, [[#0xCA]];
// CHECK: arith.constant [[#0x003F003F]] : i32
// CHECK: %[[BASE:.*]] = arith.constant dense<1.600000e+02> : vector<2xbf16>
// CHECK: arith.subf %{{.*}}, %[[BASE]]
// CHECK-NEXT: return
func.func @high_bits(%codes: vector<2xi4>, %high: vector<2xi2>) -> vector<2xbf16> {
  %values = qtile.decode unsigned %codes high(%high : vector<2xi2>) {zero = 32}
      : vector<2xi4> to vector<2xbf16>
  return %values : vector<2xbf16>
}

// One product puts a code's sign and magnitude in bf16's fields, where it is too small by 2^126.
// A raw result stays so.
// CHECK-LABEL: @fp4_to_bf16
// CHECK: prmt.b32
// CHECK: %[[COPIES:.*]] = arith.constant [[#0x1040]] : i32
// CHECK: arith.muli %{{.*}}, %[[COPIES]]
// CHECK: %[[FACTOR:.*]] = arith.constant dense<8.507{{[0-9]+}}e+37> : vector<2xbf16>
// CHECK: arith.mulf %{{.*}}, %[[FACTOR]]
// CHECK: arith.muli
// CHECK-NOT: arith.mulf
// CHECK: return
func.func @fp4_to_bf16(%codes: vector<2xf4E2M1FN>) -> (vector<2xbf16>, vector<2xbf16>) {
  %values = qtile.decode signed %codes : vector<2xf4E2M1FN> to vector<2xbf16>
  %raw = qtile.decode signed %codes {raw} : vector<2xf4E2M1FN> to vector<2xbf16>
  return %values, %raw : vector<2xbf16>, vector<2xbf16>
}

// Four zero points are subtracted at once. With 0x80 added, no byte borrows from the next.
// CHECK-LABEL: @uint4_to_int8
// CHECK: %[[CODES:.*]] = llvm.inline_asm {{.*}}lop3.b32
// CHECK: %[[LESS_THREE:.*]] = arith.constant [[#0x7D7D7D7D]] : i32
// CHECK: %[[BIASED:.*]] = arith.addi %[[CODES]], %[[LESS_THREE]]
// CHECK: arith.xori %[[BIASED]],
func.func @uint4_to_int8(%codes: vector<4xi4>) -> vector<4xi8> {
  %values = qtile.decode unsigned %codes {zero = 3} : vector<4xi4> to vector<4xi8>
  return %values : vector<4xi8>
}

// FP8 has a conversion to f16, and bf16 is then the upper half of an f32.
// CHECK-LABEL: @fp8_to_bf16
// CHECK: llvm.nvvm.e4m3x2.to.f16x2.rn
// CHECK: llvm.fpext
// CHECK: prmt.b32 $0, $1, $2, [[#0x7632]];
// CHECK-NOT: arith.mulf
// CHECK: return
func.func @fp8_to_bf16(%codes: vector<2xf8E4M3FN>) -> vector<2xbf16> {
  %values = qtile.decode signed %codes : vector<2xf8E4M3FN> to vector<2xbf16>
  return %values : vector<2xbf16>
}

// -----

func.func @tile(%codes: vector<8x8xi4>) -> vector<8x8xf16> {
  // expected-error @below {{needs a fragment; run qnvidia-distribute first}}
  %values = qtile.decode signed %codes : vector<8x8xi4> to vector<8x8xf16>
  return %values : vector<8x8xf16>
}
