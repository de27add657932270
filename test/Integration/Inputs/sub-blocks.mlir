// Five-bit codes with integer scales and minimums for sub-blocks, as in Q5_K, and a table of values.

func.func @k_quant(
    %a: tensor<9x512xi8> {qgemm.name = "a"},
    %sa: tensor<9x2xf32> {qgemm.name = "sa"},
    %low: tensor<40x256xi8> {qgemm.name = "low"},
    %high: tensor<40x64xi8> {qgemm.name = "high"},
    %d: tensor<40x2xf16> {qgemm.name = "d"},
    %s: tensor<40x16xi8> {qgemm.name = "s"},
    %dmin: tensor<40x2xf16> {qgemm.name = "dmin"},
    %nibbles: tensor<40x8xi8> {qgemm.name = "nibbles"})
    -> (tensor<9x40xf32> {qgemm.name = "y"}) {
  %q = qgemm.unpack %low : tensor<40x256xi8> -> tensor<40x512xi4>
  %h = qgemm.unpack %high : tensor<40x64xi8> -> tensor<40x512xi1>
  %m = qgemm.unpack %nibbles : tensor<40x8xi8> -> tensor<40x16xi4>
  %zeros = arith.constant dense<0.0> : tensor<9x40xf32>
  %y = qgemm.matmul lhs(%a : tensor<9x512xi8> scale %sa : tensor<9x2xf32> per 1x256)
      rhs(%q : tensor<40x512xi4> as unsigned high %h : tensor<40x512xi1> zero 3
          scale %d : tensor<40x2xf16> per 1x256 scale %s : tensor<40x16xi8> per 1x32
          min %dmin : tensor<40x2xf16> per 1x256 min %m : tensor<40x16xi4> as unsigned per 1x32)
      into %zeros : tensor<9x40xf32>
  return %y : tensor<9x40xf32>
}

func.func @table(
    %a: tensor<3x37xbf16> {qgemm.name = "a"},
    %bytes: tensor<5x10xi8> {qgemm.name = "bytes"},
    %s: tensor<5x1xf32> {qgemm.name = "s"},
    %m: tensor<5x3xbf16> {qgemm.name = "m"}) -> (tensor<3x5xf32> {qgemm.name = "y"}) {
  %q = qgemm.unpack %bytes : tensor<5x10xi8> -> tensor<5x37xi2>
  %zeros = arith.constant dense<0.0> : tensor<3x5xf32>
  %y = qgemm.matmul lhs(%a : tensor<3x37xbf16>)
      rhs(%q : tensor<5x37xi2> table [-1.5, -0.1, 0.3, 7.0]
          scale %s : tensor<5x1xf32> per 1x* min %m : tensor<5x3xbf16> per 1x16)
      into %zeros : tensor<3x5xf32>
  return %y : tensor<3x5xf32>
}
