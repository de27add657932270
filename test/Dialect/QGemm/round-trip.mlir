// Every piece of syntax survives the custom form, the generic form and bytecode.

// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --emit-bytecode | qgemm-opt | FileCheck %s

// CHECK-LABEL: @clauses
// CHECK-SAME: {qgemm.dims = ["M/2*3", ""], qgemm.name = "a"}
func.func @clauses(%a: tensor<?x64xi8> {qgemm.name = "a", qgemm.dims = ["M/2*3", ""]},
                   %w: tensor<8x64xi4>, %z: tensor<8x3xi4>, %s: tensor<3x5xf8E4M3FN>,
                   %g: tensor<1x1xf32>, %t: tensor<8x64xi2>, %c: tensor<?x8xf16>) {
  // CHECK: qgemm.matmul lhs(%arg0 : tensor<?x64xi8> zero -3)
  // CHECK-SAME: rhs(%arg1 : tensor<8x64xi4> as unsigned zero %arg2 : tensor<8x3xi4> per 1x32
  // CHECK-SAME: scale %arg3 : tensor<3x5xf8E4M3FN> per 3x16
  // CHECK-SAME: scale %arg4 : tensor<1x1xf32> per *x* origin [0, 5])
  %d = qgemm.matmul lhs(%a : tensor<?x64xi8> as signed zero -3)
      rhs(%w : tensor<8x64xi4> as unsigned zero %z : tensor<8x3xi4> per 1x32
          scale %s : tensor<3x5xf8E4M3FN> per 3x16
          scale %g : tensor<1x1xf32> per *x* origin [0, 5])
      into %c {qgemm.schedule = "any text"} : tensor<?x8xf16>
  // CHECK-SAME: into %arg6 {qgemm.schedule = "any text"} : tensor<?x8xf16>
  // CHECK: qgemm.dequantize(%arg5 : tensor<8x64xi2> as ternary) -> tensor<8x64xbf16>
  %x = qgemm.dequantize(%t : tensor<8x64xi2> as ternary) -> tensor<8x64xbf16>
  return
}

// CHECK-LABEL: @quantizing
func.func @quantizing(%x: tensor<4x?xf32>, %g: tensor<1x1xf32>) {
  // CHECK: %[[S:.*]] = qgemm.find_scale ratio %arg0 per 1x16 largest 6.000000e+00
  // CHECK-SAME: global(%arg1 : tensor<1x1xf32>) min_amax 5.000000e-01 min_scale 2.500000e-01
  // CHECK-SAME: if_zero 1.000000e+00 : tensor<4x?xf32> -> tensor<4x?xf8E4M3FN>
  %s = qgemm.find_scale ratio %x per 1x16 largest 6.0 if_zero 1.0 min_scale 0.25 min_amax 0.5
      global(%g : tensor<1x1xf32>) : tensor<4x?xf32> -> tensor<4x?xf8E4M3FN>
  // CHECK: qgemm.find_scale even %arg0 per 2x* largest 6.000000e+00 mantissa_bits 1
  %e = qgemm.find_scale even %x per 2x* largest 6.0 mantissa_bits 1
      : tensor<4x?xf32> -> tensor<2x1xf8E8M0FNU>
  // CHECK: qgemm.quantize %arg0 : tensor<4x?xf32>
  // CHECK-SAME: to(tensor<4x?xf4E2M1FN> scale %[[S]] : tensor<4x?xf8E4M3FN> per 1x16)
  // CHECK-SAME: reciprocal 1.000000e+00 rounding nearest_toward_zero
  %q = qgemm.quantize %x : tensor<4x?xf32>
      to(tensor<4x?xf4E2M1FN> scale %s : tensor<4x?xf8E4M3FN> per 1x16)
      reciprocal 1.0 rounding nearest_toward_zero
  return
}

// CHECK-LABEL: @storage
func.func @storage(%bytes: tensor<?x8xi8>, %rows: index) {
  // CHECK: qgemm.unpack %arg0 : tensor<?x8xi8> as #qgemm.layout<(r, c) -> [r, c], 3 per 32>
  // CHECK-SAME: sizes(%arg1) -> tensor<?x5xf6E3M2FN>
  %q = qgemm.unpack %bytes : tensor<?x8xi8> as #qgemm.layout<(r, c) -> [r, c], 3 per 32>
      sizes(%rows) -> tensor<?x5xf6E3M2FN>
  // CHECK: qgemm.pack
  // CHECK-SAME: as #qgemm.layout<(r, c) -> [r/96, c/4, r mod 32, r/32 mod 3, c mod 4]>
  // CHECK-SAME: -> tensor<?x576xi8>
  %p = qgemm.pack %q : tensor<?x5xf6E3M2FN>
      as #qgemm.layout<(r, c) -> [r/96, c/4, r mod 32, r/32 mod 3, c mod 4]> -> tensor<?x576xi8>
  return
}
