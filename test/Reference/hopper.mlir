// reference:sm_90a, and the checks that demand its bits. test/Python/test_hopper.py holds it to
// the hardware.

// REQUIRES: nvidia-backend
// DEFINE: %{run} = qgemm-run %s --target reference:sm_90a --entry

// Beside 65536 the tensor core cuts every 1 to nothing, until the next step starts from zero.
// OUTLIER: a F8_E4M3 1x4096 0x78 4095*0x38
// RUN: %tensors write %s OUTLIER %t.in
// DEFINE: %{square} = %{run} square --input %t.in --output %t.out
// RUN: %{square} && %tensors print %t.out | grep 'd F32 1x1 69504'
// RUN: %{square} --schedule v1:tile=64x64x128,step=32 && %tensors print %t.out | grep 69600
func.func @square(%a: tensor<1x4096xf8E4M3FN> {qgemm.name = "a"})
    -> (tensor<1x1xf32> {qgemm.name = "d"}) {
  %c = arith.constant dense<0.0> : tensor<1x1xf32>
  %d = qgemm.matmul lhs(%a : tensor<1x4096xf8E4M3FN>) rhs(%a : tensor<1x4096xf8E4M3FN>)
      into %c : tensor<1x1xf32>
  return %d : tensor<1x1xf32>
}

// Its own results are judged by the tensor cores' bounds, and saved ones by its bits.
// RUN: %{run} split --output %t.right --check | FileCheck %s --check-prefix=BOUNDED
// BOUNDED: check d: passed, 256 elements are within their bounds
// RUN: %{run} split --check --results %t.right | FileCheck %s --check-prefix=EXACT
// EXACT: check d: passed, 256 elements are bit-exact
// RUN: %tensors scale %t.right %t.wrong 1.0000001 35
// RUN: %exits 1 %{run} split --check --results %t.wrong | FileCheck %s --check-prefix=BIT
// BIT: check d: FAILED, 1 of 256 elements are wrong

// --schedule overrides the op's own, and only the fields that order the sum count.
// RUN: %{run} split --check --results %t.right --schedule v1:tile=32x128x128,swap=yes,split=3
// RUN: %exits 1 %{run} split --check --results %t.right --schedule v1:split=1
!codes = tensor<16x1024xf8E4M3FN>
!scales = tensor<16x8xf32>
!sums = tensor<16x16xf32>
func.func @split(%a: !codes, %s: !scales, %w: !codes, %c: !sums) -> (!sums {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : !codes scale %s : !scales per 1x128) rhs(%w : !codes)
      into %c {qgemm.schedule = "v1:tile=64x64x128,split=3"} : !sums
  return %d : !sums
}

// After an exact product, only a transcendental's own error is allowed.
// RUN: %{run} smooth --output %t.right && %{run} smooth --check --results %t.right
// RUN: %tensors scale %t.right %t.wrong 1.0001 35
// RUN: qgemm-run %s --entry smooth --check --results %t.wrong --target sm_90a
// RUN: %exits 1 %{run} smooth --check --results %t.wrong | FileCheck %s --check-prefix=BIT
func.func @smooth(%a: !codes, %w: !codes, %c: !sums) -> (!sums {qgemm.name = "d"}) {
  %x = qgemm.matmul lhs(%a : !codes) rhs(%w : !codes) into %c : !sums
  %size = math.absf %x : !sums
  %d = math.rsqrt %size : !sums
  return %d : !sums
}

// What the model leaves out is named, and gets bounds.
// DEFINE: %{gap} = --check 2>&1 | FileCheck %s --check-prefix=GAP --check-prefix
// GAP: warning: qgemm.matmul at line {{[0-9]+}} is outside the model of Hopper's rounding:
// RUN: %{run} split --output %t.right
// RUN: %{run} split --results %t.right --schedule v1:instruction=mma.sync %{gap}=INSTRUCTION
// RUN: %{run} split --results %t.right --schedule v1:operands=bf16 %{gap}=INSTRUCTION
// INSTRUCTION-SAME: its schedule does not have instruction=wgmma and operands=fp8
// RUN: %{run} split --schedule v0:old %{gap}=STALE
// STALE-SAME: its schedule 'v0:old' is for another version
// RUN: %{run} short %{gap}=SHORT
// SHORT-SAME: its scales change within 64 of K
// RUN: %{run} mixed %{gap}=MIXED
// MIXED-SAME: it multiplies bf16 x f8E4M3FN
// GAP: check d: passed, 256 elements are within their bounds
func.func @short(%a: !codes, %s: tensor<16x32xf8E8M0FNU>, %c: !sums) -> (!sums {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : !codes scale %s : tensor<16x32xf8E8M0FNU> per 1x32) rhs(%a : !codes)
      into %c : !sums
  return %d : !sums
}
func.func @mixed(%a: tensor<16x1024xbf16>, %w: !codes, %c: !sums) -> (!sums {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : tensor<16x1024xbf16>) rhs(%w : !codes) into %c : !sums
  return %d : !sums
}

// Forced to FP8 it is modelled, and the kernel for unaligned rows multiplies in FP8 too.
// DEFINE: %{forced} = --schedule v1:tile=64x32x128,operands=fp8
// RUN: %{run} short %{forced} 2>&1 | not grep warning
// RUN: qgemm-compile %s --target sm_90a --entry short %{forced} --explain -o %t.ptx \
// RUN:   | grep 'copy=plain.*operands=fp8,step=32'

// DEFINE: %{refuses} = %exits 2 %{run} short --schedule
// RUN: %{refuses} v1:spilt=2 2>&1 | grep "'spilt' is not a field"
// RUN: %{refuses} v1:operands=fp8 2>&1 | grep 'name its tile or its split'
// RUN: %{refuses} v1:operands=fp8,split=9 2>&1 | grep 'split must be at most 8'
// RUN: %{refuses} v1:operands=fp8,split=1,step=64 2>&1 | grep 'no change of a scale'
// RUN: %{refuses} v1:operands=fp8,tile=64x64x96 2>&1 | grep 'must be a power of two'

// On a card, each product follows the kernel that the call has launched. The mock runs none.
// DEFINE: %{card} = %mock_cuda %exits 1 qgemm-run %s --check --explain --entry
// RUN: %{card} both 2> %t.notes | FileCheck %s --check-prefix=CARD
// RUN: grep -v ^cuda: %t.notes | FileCheck %s --check-prefix=NOTE --implicit-check-not=note
// CARD: launched: true
// CARD: schedule: {{.*}}instruction=wgmma
// CARD: source: [[#@LINE+9]]:8
// CARD: check d: FAILED
// CARD-NEXT: wanted {{[^,]*$}}
// CARD: check e: FAILED
// CARD-NEXT: bound
// NOTE: note: qgemm.matmul at line [[#@LINE+6]] is outside the model {{.*}} within bounds
func.func @both(%a: !codes, %c: !sums)
    -> (!sums {qgemm.name = "d"}, !sums {qgemm.name = "e"}) {
  // Both have a kernel for unaligned rows too.
  %d = qgemm.matmul lhs(%a : !codes) rhs(%a : !codes)
      into %c {qgemm.schedule = "v1:tile=64x32x128"} : !sums
  %e = qgemm.matmul lhs(%a : !codes) rhs(%a : !codes)
      into %c {qgemm.schedule = "v1:tile=64x32x128,instruction=mma.sync"} : !sums
  return %d, %e : !sums, !sums
}
