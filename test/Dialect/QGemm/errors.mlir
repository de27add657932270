// A test for each numbered rule of docs/dialect.md, and for the syntax.

// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @f(%q: tensor<4x8xi16>) {
  // expected-error @+1 {{the data holds 'i16', which is not a data type (Q1)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi16>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xf8E5M2>) {
  // expected-error @+1 {{`as unsigned` needs integers (Q2)}}
  %r = qgemm.dequantize(%q : tensor<4x8xf8E5M2> as unsigned) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error @+1 {{`as ternary` needs i2 (Q2)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> as ternary) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi2>) {
  // expected-error @+1 {{needs signed or unsigned integer data (Q3)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi2> as ternary zero 1) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error @+1 {{the zero point is 256, but must be within -255..255 (Q3)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> zero 256) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %z: tensor<4x1xf32>) {
  // expected-error @+1 {{the zero points of the data are 'f32', but must be i2, i4 or i8 (Q3)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> zero %z : tensor<4x1xf32> per 1x*) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<4x1xf8E5M2>) {
  // expected-error @+1 {{the scales of the data are 'f8E5M2', but must be f32, f16, bf16, f8E4M3FN, f8E8M0FNU, i4 or i8 (Q4)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> scale %s : tensor<4x1xf8E5M2> per 1x*) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<4x2xf32>) {
  // expected-error @+1 {{the scale tensor of the data is 4x2, but must be 4x3 (Q5)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> scale %s : tensor<4x2xf32> per 1x4 origin [0, 1]) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %z: tensor<4x2xi8>) {
  // expected-error @+1 {{the zero-point tensor of the data is 4x2, but must be 1x2 (Q5)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> zero %z : tensor<4x2xi8> per *x4) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error @+1 {{the result is 8x4, but must be 4x8 (D1)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8>) -> tensor<8x4xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error @+1 {{the encoding is 'binary'}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> as binary) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<4x1xf32>) {
  // expected-error @+1 {{a block size is 0, but must be from 1 to 2^30}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> scale %s : tensor<4x1xf32> per 1x0) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error @+1 {{an origin is -1}}
  %r = qgemm.dequantize(%q : tensor<4x8xi8> origin [-1, 0]) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<1x1073741825xi8>) {
  // expected-error @+1 {{its sizes must be at most 2^30}}
  %r = qgemm.dequantize(%q : tensor<1x1073741825xi8>) -> tensor<1x?xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x9xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{lhs has 8 columns and rhs has 9, but both must be K (M1)}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x9xi8>) into %c : tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<4x2xf32>) {
  // expected-error @+1 {{the destination is 4x2, but must be 2x4 (M2)}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c : tensor<4x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{qgemm.schedule is 3 : i64, but must be a string}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c {qgemm.schedule = 3} : tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{qgemm.batch_invariant is false, but must have no value}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c {qgemm.batch_invariant = false} : tensor<2x4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>) {
  // expected-error @+1 {{has qgemm.schedule, which only qgemm.matmul takes}}
  %q = qgemm.quantize %x : tensor<2x8xf32> to(tensor<2x8xi8>) {qgemm.schedule = "v1:"}
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>) {
  // expected-error @+1 {{has the unknown attribute qgemm.exact}}
  %v = qgemm.dequantize(%x : tensor<2x8xi8>) {qgemm.exact} -> tensor<2x8xf32>
  return
}

// -----

// expected-error @+1 {{has qgemm.batch_invariant, which only qgemm.matmul takes}}
func.func @f() attributes {qgemm.batch_invariant} {
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{qgemm.f16_sums is false, but must have no value}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c {qgemm.f16_sums = false} : tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{unknown attribute qgemm.invariant; the known ones are qgemm.batch_invariant, qgemm.bounded_scales, qgemm.f16_sums, qgemm.inexact_decode and qgemm.schedule}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c {host.tag, qgemm.invariant} : tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x8xi8>, %w: tensor<4x8xi8>, %c: tensor<2x4xf32>) {
  // expected-error @+1 {{has qgemm.bounded_scales, so rhs must have one level of scales, of E8M0}}
  %r = qgemm.matmul lhs(%a : tensor<2x8xi8>) rhs(%w : tensor<4x8xi8>) into %c {qgemm.bounded_scales} : tensor<2x4xf32>
  return
}

// -----

// F1 is reported as the rule that it refers to.
func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{the scale tensor of the input is 4x1, but must be 4x2 (Q5)}}
  %r = qgemm.find_scale ratio %x per 1x4 largest 1.0 : tensor<4x8xf32> -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{but must be finite and positive (F2)}}
  %r = qgemm.find_scale ratio %x per 1x4 largest 0.0 : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{but must be finite and not negative (F2)}}
  %r = qgemm.find_scale ratio %x per 1x4 largest 1.0 min_scale -1.0 : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{(F3)}}
  %r = qgemm.find_scale ratio %x per 1x4 largest 1.0 : tensor<4x8xf32> -> tensor<4x2xf8E8M0FNU>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{(F3)}}
  %r = qgemm.find_scale floor %x per 1x4 largest 1.0 if_zero 3.0 : tensor<4x8xf32> -> tensor<4x2xf8E8M0FNU>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs mantissa_bits from 0 to 22 (F4)}}
  %r = qgemm.find_scale even %x per 1x4 largest 1.0 : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs mantissa_bits from 0 to 22 (F4)}}
  %r = qgemm.find_scale even %x per 1x4 largest 1.0 mantissa_bits -1 : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs mantissa_bits from 0 to 22 (F4)}}
  %r = qgemm.find_scale floor %x per 1x4 largest 1.0 mantissa_bits 1 : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %g: tensor<1x1xf32>) {
  // expected-error @+1 {{the rule floor takes no global scale (F5)}}
  %r = qgemm.find_scale floor %x per 1x4 largest 1.0 global(%g : tensor<1x1xf32>) : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %g: tensor<2x1xf32>) {
  // expected-error @+1 {{the global scale is 2x1, but must be 1x1 (F5)}}
  %r = qgemm.find_scale ratio %x per 1x4 largest 1.0 global(%g : tensor<2x1xf32>) : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{the result is 4x4, but must be 4x8 (Z1)}}
  %r = qgemm.quantize %x : tensor<4x8xf32> to(tensor<4x4xi8>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{must be at most 8 bits wide (Z1)}}
  %r = qgemm.quantize %x : tensor<4x8xf32> to(tensor<4x8xf16>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{but must be finite and positive (Z2)}}
  %r = qgemm.quantize %x : tensor<4x8xf32> to(tensor<4x8xi8>) reciprocal -1.0
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{the matrix holds 'i3', which is not a data or scale type (P1)}}
  %r = qgemm.unpack %b : tensor<4x4xi8> -> tensor<4x10xi3>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{storage of 'i8' cannot hold 'bf16' (P2)}}
  %r = qgemm.unpack %b : tensor<4x4xi8> -> tensor<4x2xbf16>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{2 per 8 cannot pack 'f6E2M3FN' (P3)}}
  %r = qgemm.unpack %b : tensor<4x4xi8> as #qgemm.layout<(r, c) -> [r, c], 2 per 8> -> tensor<4x8xf6E2M3FN>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{the storage is 4x4, but must be 4x5 (P4)}}
  %r = qgemm.unpack %b : tensor<4x4xi8> -> tensor<4x9xi4>
  return
}

// -----

func.func @f(%s: tensor<130x5xi8>) {
  // expected-error @+1 {{the storage is 2x512, but must be 2x1024 (P4)}}
  %r = qgemm.pack %s : tensor<130x5xi8> as #qgemm.layout<(r, c) -> [r/128, c/4, r mod 128, c mod 4]> -> tensor<2x512xi8>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{has 0 sizes, but its result has 1 dynamic ones (P5)}}
  %r = qgemm.unpack %b : tensor<4x4xi8> -> tensor<4x?xi4>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{the column index has no leading digit}}
  %r = qgemm.unpack %b : tensor<4x4xi8> as #qgemm.layout<(r, c) -> [r, c mod 4]> -> tensor<4x4xi8>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{the digits of the row index overlap or leave a gap at 2}}
  %r = qgemm.unpack %b : tensor<4x4xi8> as #qgemm.layout<(r, c) -> [r/4, c, r mod 2]> -> tensor<4x4xi8>
  return
}

// -----

func.func @f(%b: tensor<4x4xi8>) {
  // expected-error @+1 {{a word must be 8 to 64 bits in whole bytes}}
  %r = qgemm.unpack %b : tensor<4x4xi8> as #qgemm.layout<(r, c) -> [r, c], 3 per 12> -> tensor<4x8xi4>
  return
}

// -----

// expected-error @+1 {{must hold one string per axis}}
func.func @f(%x: tensor<?x4xf32> {qgemm.dims = ["M"]}) {
  %r = qgemm.quantize %x : tensor<?x4xf32> to(tensor<?x4xi8>)
  return
}

// -----

// expected-error @+1 {{holds "M+1"}}
func.func @f(%x: tensor<?x4xf32> {qgemm.dims = ["M+1", ""]}) {
  %r = qgemm.quantize %x : tensor<?x4xf32> to(tensor<?x4xi8>)
  return
}

// -----

// expected-error @+1 {{must be a string that is not empty}}
func.func @f(%x: tensor<?x4xf32> {qgemm.name = ""}) {
  %r = qgemm.quantize %x : tensor<?x4xf32> to(tensor<?x4xi8>)
  return
}

// -----

// expected-error @+1 {{has the unknown attribute "qgemm.size"}}
func.func @f(%x: tensor<?x4xf32> {qgemm.size = 1}) {
  %r = qgemm.quantize %x : tensor<?x4xf32> to(tensor<?x4xi8>)
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{but its results are ('tensor<4xf16>'), at least one (U1)}}
  %r = qgemm.fused -> tensor<4xf16> {
    qgemm.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{(U1)}}
  %r:2 = qgemm.fused -> tensor<4xf32>, tensor<4xf32> {
    qgemm.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{(U1)}}
  "qgemm.fused"() ({
    qgemm.yield
  }) : () -> ()
  return
}

// -----

func.func @f(%q: tensor<4x8xi4>, %s: tensor<4x1xf16>) {
  // expected-error @+1 {{the minimums of the data are 'f16', but `as unsigned` needs integers (Q4)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi4> min %s : tensor<4x1xf16> as unsigned per 1x*) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi4>, %h: tensor<4x4xi1>) {
  // expected-error @+1 {{the high-bit tensor of the data is 4x4, but must be 4x8 (Q5)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi4> as unsigned high %h : tensor<4x4xi1>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi4>, %h: tensor<4x8xi1>) {
  // expected-error @+1 {{over wider unsigned i2 or i4 with no origin (Q6)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi4> high %h : tensor<4x8xi1>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi4>) {
  // expected-error @+1 {{the table of the data has 2 entries, but 'i4' needs 16 (Q7)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi4> table [1.0, 2.0]) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi2>) {
  // expected-error @+1 {{has a table, which needs i2 or i4 data with no `as`, high bits or zero point (Q7)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi2> table [1.0, 2.0, 3.0, 4.0] zero 1) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi2>) {
  // expected-error @+1 {{a table's entries must be finite (Q7)}}
  %r = qgemm.dequantize(%q : tensor<4x8xi2> table [1.0, 2.0, 3.0, 0x7FF0000000000000]) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xf16>, %s: tensor<4x1xf16>) {
  // expected-error @+1 {{has minimums, which need integer data (Q8)}}
  %r = qgemm.dequantize(%q : tensor<4x8xf16> min %s : tensor<4x1xf16> per 1x*) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %s: tensor<4x1xf16>) {
  // expected-error @+1 {{cannot find codes under high bits, a table or minimums (Z3)}}
  %r = qgemm.quantize %x : tensor<4x8xf32> to(tensor<4x8xi4> min %s : tensor<4x1xf16> per 1x*)
  return
}
