// Padding that reaches past a kernel's last tile is zeroed, and nothing beyond it
// is touched. The sizes are whole tiles, so no tile has an edge.
// RUN: qgemm-run %s --target generic --check | FileCheck %s
// RUN: %if nvidia-backend %{ qgemm-run %s --target sm_90a --simulate --check | FileCheck %s %}
// CHECK-COUNT-2: passed

func.func @pack(%scales: tensor<64x4xf8E4M3FN>, %w: tensor<40x2048xi8>)
    -> (tensor<1x512xi8>, tensor<2x65536xi8>) {
  %swizzled = qgemm.pack %scales : tensor<64x4xf8E4M3FN>
      as #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]> -> tensor<1x512xi8>
  %panels = qgemm.pack %w : tensor<40x2048xi8>
      as #qgemm.layout<(r, c) -> [r/32, c, r mod 32]> -> tensor<2x65536xi8>
  return %swizzled, %panels : tensor<1x512xi8>, tensor<2x65536xi8>
}
