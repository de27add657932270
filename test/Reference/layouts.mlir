// Orders, packings and padding.

// RUN: %tensors write %s IN %t.in
// RUN: qgemm-run %s --target reference --input %t.in --output %t.out
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines
// RUN: %run_decomposed %s %t.decomposed --input %t.in
// RUN: %tensors print %t.decomposed | FileCheck %s --match-full-lines

// IN: x BF16 3x2 1 2 3 4 5 6
// IN: marks I8 130x5 4*0 1 2 154*0 3 479*0 4 8*0 5
// IN: sixes I8 1x4 0xC1 0x07 0xA2 0xFF
// IN: rows I8 2x2 0x21 0xF3 0x54 0xF6

func.func @layouts(
    %x: tensor<3x2xbf16> {qgemm.name = "x"},
    %marks: tensor<130x5xi8> {qgemm.name = "marks"},
    %sixes: tensor<1x4xi8> {qgemm.name = "sixes"},
    %rows: tensor<2x2xi8> {qgemm.name = "rows"})
    -> (tensor<2x3xbf16> {qgemm.name = "columns"},
        tensor<2x4xbf16> {qgemm.name = "panels"},
        tensor<3x2xbf16> {qgemm.name = "restored"},
        tensor<2x4xbf16> {qgemm.name = "halves"},
        tensor<2x1024xi8> {qgemm.name = "swizzled"},
        tensor<1x4xi8> {qgemm.name = "dense"},
        tensor<1x5xi8> {qgemm.name = "per_byte"},
        tensor<1x8xi8> {qgemm.name = "per_word"},
        tensor<1x4xi8> {qgemm.name = "again"},
        tensor<3x1xi8> {qgemm.name = "nibbles"}) {
  // CHECK-DAG: columns BF16 2x3 1 3 5 2 4 6
  %columns = qgemm.pack %x : tensor<3x2xbf16>
      as #qgemm.layout<(r, c) -> [c, r]> -> tensor<2x3xbf16>

  // CHECK-DAG: panels BF16 2x4 1 3 2 4 5 0 6 0
  %panels = qgemm.pack %x : tensor<3x2xbf16>
      as #qgemm.layout<(r, c) -> [r/2, c, r mod 2]> -> tensor<2x4xbf16>

  // CHECK-DAG: restored BF16 3x2 1 2 3 4 5 6
  %restored = qgemm.unpack %panels : tensor<2x4xbf16>
      as #qgemm.layout<(r, c) -> [r/2, c, r mod 2]> -> tensor<3x2xbf16>

  // A bounded digit may lead.
  // CHECK-DAG: halves BF16 2x4 1 2 5 6 3 4 0 0
  %halves = qgemm.pack %x : tensor<3x2xbf16>
      as #qgemm.layout<(r, c) -> [r mod 2, r/2, c]> -> tensor<2x4xbf16>

  // (32,0), (1,0), (0,4), (128,0) and (129,4) go to 4, 16, 512, 1024 and 1552.
  // CHECK-DAG: swizzled I8 2x1024 4*0x00 0x03 11*0x00 0x02 495*0x00 0x01 511*0x00 0x04 527*0x00 0x05 495*0x00
  %swizzled = qgemm.pack %marks : tensor<130x5xi8>
      as #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]> -> tensor<2x1024xi8>

  // The codes are 1, 31, 32, 40 and 63. The last two bits are padding.
  // CHECK-DAG: dense I8 1x4 0xC1 0x07 0xA2 0x3F
  %fp6 = qgemm.unpack %sixes : tensor<1x4xi8> -> tensor<1x5xf6E2M3FN>
  %dense = qgemm.pack %fp6 : tensor<1x5xf6E2M3FN> -> tensor<1x4xi8>

  // CHECK-DAG: per_byte I8 1x5 0x01 0x1F 0x20 0x28 0x3F
  %per_byte = qgemm.pack %fp6 : tensor<1x5xf6E2M3FN>
      as #qgemm.layout<(r, c) -> [r, c], 1 per 8> -> tensor<1x5xi8>

  // CHECK-DAG: per_word I8 1x8 0xC1 0x07 0x02 0x00 0xE8 0x0F 0x00 0x00
  %per_word = qgemm.pack %fp6 : tensor<1x5xf6E2M3FN>
      as #qgemm.layout<(r, c) -> [r, c], 3 per 32> -> tensor<1x8xi8>

  // CHECK-DAG: again I8 1x4 0xC1 0x07 0xA2 0x3F
  %words = qgemm.unpack %per_word : tensor<1x8xi8>
      as #qgemm.layout<(r, c) -> [r, c], 3 per 32> -> tensor<1x5xf6E2M3FN>
  %again = qgemm.pack %words : tensor<1x5xf6E2M3FN> -> tensor<1x4xi8>

  // Each row starts on a byte.
  // CHECK-DAG: nibbles I8 3x1 0x41 0x52 0x63
  %int4 = qgemm.unpack %rows : tensor<2x2xi8> -> tensor<2x3xi4>
  %nibbles = qgemm.pack %int4 : tensor<2x3xi4>
      as #qgemm.layout<(r, c) -> [c, r]> -> tensor<3x1xi8>

  return %columns, %panels, %restored, %halves, %swizzled, %dense, %per_byte, %per_word, %again,
      %nibbles
      : tensor<2x3xbf16>, tensor<2x4xbf16>, tensor<3x2xbf16>, tensor<2x4xbf16>,
        tensor<2x1024xi8>, tensor<1x4xi8>, tensor<1x5xi8>, tensor<1x8xi8>, tensor<1x4xi8>,
        tensor<3x1xi8>
}
