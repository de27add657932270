// Quantizes to NVFP4 under a given global scale: two E2M1 codes in each byte, and
// an E4M3 scale for each 16 of them, in the 128x4 layout that CUTLASS reads.

#sf128x4 = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>

func.func @nvfp4_quantize(
    %x: tensor<?x4096xbf16> {qgemm.name = "x", qgemm.dims = ["M", ""]},
    %global: tensor<1x1xf32> {qgemm.name = "global_scale"})
    -> (tensor<?x2048xi8> {qgemm.name = "data"}, tensor<?x32768xf8E4M3FN> {qgemm.name = "scale"}) {
  %scales = qgemm.find_scale ratio %x per 1x16 largest 6.0 global(%global : tensor<1x1xf32>)
      : tensor<?x4096xbf16> -> tensor<?x256xf8E4M3FN>
  %codes = qgemm.quantize %x : tensor<?x4096xbf16>
      to(tensor<?x4096xf4E2M1FN> scale %scales : tensor<?x256xf8E4M3FN> per 1x16
                                 scale %global : tensor<1x1xf32> per *x*) reciprocal 1.0

  %data = qgemm.pack %codes : tensor<?x4096xf4E2M1FN> -> tensor<?x2048xi8>
  %scale = qgemm.pack %scales : tensor<?x256xf8E4M3FN> as #sf128x4 -> tensor<?x32768xf8E4M3FN>
  return %data, %scale : tensor<?x2048xi8>, tensor<?x32768xf8E4M3FN>
}
