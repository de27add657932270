// Stock MLIR runs the decomposition of every op with dynamic sizes, and the
// reference agrees. test/Reference holds both to known values.

// RUN: %run_decomposed %s %t --dim M=5 --dim N=7 --dim K=37 | FileCheck %s
// RUN: %run_decomposed %s %t --dim M=0 --dim N=1 --dim K=1 | FileCheck %s
// RUN: %run_decomposed %s %t --dim M=2 --dim N=3 --dim K=0 | FileCheck %s

// CHECK: check packed: passed, {{[0-9]+}} elements are bit-exact
// CHECK: check scales: passed, {{[0-9]+}} elements are bit-exact
// CHECK: check floats: passed, {{[0-9]+}} elements are within their bounds
// CHECK: check integers: passed, {{[0-9]+}} elements are bit-exact

#panels = #qgemm.layout<(r, c) -> [r/3, c/2, r mod 3, c mod 2], 5 per 32>
#columns = #qgemm.layout<(r, c) -> [c, r]>

func.func @all(
    %x: tensor<?x?xbf16> {qgemm.name = "x", qgemm.dims = ["M", "K"]},
    %w: tensor<?x?xi8> {qgemm.name = "w", qgemm.dims = ["N", "K/2"]},
    %ws: tensor<?x?xf16> {qgemm.name = "ws", qgemm.dims = ["N", "K/16"]},
    %wz: tensor<?x?xi8> {qgemm.name = "wz", qgemm.dims = ["N", "K/32"]},
    %t: tensor<?x?xi8> {qgemm.name = "t", qgemm.dims = ["N", "K/4"]},
    %c: tensor<?x?xf32> {qgemm.name = "c", qgemm.dims = ["M", "N"]})
    -> (tensor<?x?xi8> {qgemm.name = "packed"}, tensor<?x?xi8> {qgemm.name = "scales"},
        tensor<?x?xf32> {qgemm.name = "floats"}, tensor<?x?xf32> {qgemm.name = "integers"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %k = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %n = tensor.dim %w, %c0 : tensor<?x?xi8>
  %groups = tensor.dim %ws, %c1 : tensor<?x?xf16>

  %s = qgemm.find_scale floor %x per 2x8 largest 7.5
      : tensor<?x?xbf16> -> tensor<?x?xf8E8M0FNU>
  %q = qgemm.quantize %x : tensor<?x?xbf16>
      to(tensor<?x?xf6E2M3FN> scale %s : tensor<?x?xf8E8M0FNU> per 2x8)
  %packed = qgemm.pack %q : tensor<?x?xf6E2M3FN> as #panels -> tensor<?x?xi8>
  %scales = qgemm.pack %s : tensor<?x?xf8E8M0FNU> as #columns -> tensor<?x?xi8>

  %a = qgemm.unpack %packed : tensor<?x?xi8> as #panels sizes(%m, %k) -> tensor<?x?xf6E2M3FN>
  %int4 = qgemm.unpack %w : tensor<?x?xi8> sizes(%n, %k) -> tensor<?x?xi4>
  %zeros = qgemm.unpack %wz : tensor<?x?xi8> sizes(%n, %groups) -> tensor<?x?xi4>
  %floats = qgemm.matmul
      lhs(%a : tensor<?x?xf6E2M3FN> scale %s : tensor<?x?xf8E8M0FNU> per 2x8)
      rhs(%int4 : tensor<?x?xi4> as unsigned zero %zeros : tensor<?x?xi4> per 1x16
          scale %ws : tensor<?x?xf16> per 1x16)
      into %c : tensor<?x?xf32>

  %mean = qgemm.find_scale mean %x per 1x* largest 32.0 : tensor<?x?xbf16> -> tensor<?x1xf32>
  %int8 = qgemm.quantize %x : tensor<?x?xbf16>
      to(tensor<?x?xi8> scale %mean : tensor<?x1xf32> per 1x*)
  %ternary = qgemm.unpack %t : tensor<?x?xi8> sizes(%n, %k) -> tensor<?x?xi2>
  %integers = qgemm.matmul
      lhs(%int8 : tensor<?x?xi8> scale %mean : tensor<?x1xf32> per 1x*)
      rhs(%ternary : tensor<?x?xi2> as ternary) into %c : tensor<?x?xf32>
  return %packed, %scales, %floats, %integers
      : tensor<?x?xi8>, tensor<?x?xi8>, tensor<?x?xf32>, tensor<?x?xf32>
}
