// Products whose 16-bit operands are M- or N-major. No size fills its last tile.

#columns = #qgemm.layout<(r, c) -> [c, r]>
!result = tensor<200x264xf32>

func.func @rhs(%x: tensor<200x152xbf16>, %stored: tensor<152x264xbf16>, %c: !result) -> !result {
  %w = qgemm.unpack %stored : tensor<152x264xbf16> as #columns -> tensor<264x152xbf16>
  %d = qgemm.matmul lhs(%x : tensor<200x152xbf16>) rhs(%w : tensor<264x152xbf16>) into %c : !result
  return %d : !result
}

func.func @both(%left: tensor<152x200xf16>, %right: tensor<152x264xf16>, %c: !result) -> !result {
  %x = qgemm.unpack %left : tensor<152x200xf16> as #columns -> tensor<200x152xf16>
  %w = qgemm.unpack %right : tensor<152x264xf16> as #columns -> tensor<264x152xf16>
  %d = qgemm.matmul lhs(%x : tensor<200x152xf16>) rhs(%w : tensor<264x152xf16>) into %c : !result
  return %d : !result
}

// The weights are decoded in registers.
func.func @lhs(%stored: tensor<152x200xbf16>, %w: tensor<264x152xi8>, %c: !result) -> !result {
  %x = qgemm.unpack %stored : tensor<152x200xbf16> as #columns -> tensor<200x152xbf16>
  %d = qgemm.matmul lhs(%x : tensor<200x152xbf16>) rhs(%w : tensor<264x152xi8>) into %c : !result
  return %d : !result
}

// The second half starts within a box of the first's size.
func.func @halves(%x: tensor<200x152xbf16>, %stored: tensor<152x272xbf16>, %c: tensor<200x272xf32>)
    -> tensor<200x136xf32> {
  %w = qgemm.unpack %stored : tensor<152x272xbf16> as #columns -> tensor<272x152xbf16>
  %d = qgemm.matmul lhs(%x : tensor<200x152xbf16>) rhs(%w : tensor<272x152xbf16>)
      into %c : tensor<200x272xf32>
  %first = tensor.extract_slice %d[0, 0] [200, 136] [1, 1] : tensor<200x272xf32> to tensor<200x136xf32>
  %second = tensor.extract_slice %d[0, 136] [200, 136] [1, 1] : tensor<200x272xf32> to tensor<200x136xf32>
  %y = arith.addf %first, %second : tensor<200x136xf32>
  return %y : tensor<200x136xf32>
}
