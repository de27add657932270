// Gate and up take turns along the rows of each expert, and so lie in the same boxes.

#fragments = #qgemm.layout<(r, c) ->
    [r/16, c/64, r mod 8, c/2 mod 4, c/8 mod 2, r/8 mod 2, c mod 2, c/16 mod 4]>
#strips = #qgemm.layout<(r, c) -> [r/16, c, r mod 16]>

func.func @experts(%a: tensor<?x320xbf16> {qgemm.dims = ["M", ""]},
                   %all_bytes: tensor<4x5x2560xi8>,
                   %grids: tensor<4x5x320xf8E4M3FN>, %ends: tensor<4xi32>) -> tensor<?x40xf32> {
  %y = qgemm.grouped offsets(%ends : tensor<4xi32>) rows(%x = %a : tensor<?x320xbf16>)
      experts(%bytes = %all_bytes : tensor<4x5x2560xi8>, %grid = %grids : tensor<4x5x320xf8E4M3FN>)
      -> rows(tensor<?x40xf32>) {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %x, %c0 : tensor<?x320xbf16>
    %c = tensor.splat %zero[%m] : tensor<?x80xf32>
    %w = qgemm.unpack %bytes : tensor<5x2560xi8> as #fragments -> tensor<80x320xf4E2M1FN>
    %s = qgemm.unpack %grid : tensor<5x320xf8E4M3FN> as #strips -> tensor<80x20xf8E4M3FN>
    %d = qgemm.matmul lhs(%x : tensor<?x320xbf16>)
        rhs(%w : tensor<80x320xf4E2M1FN> scale %s : tensor<80x20xf8E4M3FN> per 1x16)
        into %c {qgemm.schedule = "v1:tile=32x64x128,swap=yes"} : tensor<?x80xf32>
    %gate = tensor.extract_slice %d[0, 0] [%m, 40] [1, 2] : tensor<?x80xf32> to tensor<?x40xf32>
    %up = tensor.extract_slice %d[0, 1] [%m, 40] [1, 2] : tensor<?x80xf32> to tensor<?x40xf32>
    %sum = arith.addf %gate, %up : tensor<?x40xf32>
    qgemm.yield %sum : tensor<?x40xf32>
  }
  return %y : tensor<?x40xf32>
}
