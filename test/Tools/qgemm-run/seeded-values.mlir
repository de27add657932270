// Seeded arguments suit their use, and depend on the seed but not on threads.

// DEFINE: %{run} = qgemm-run %s --target reference
// RUN: %{run} --save-arguments %t.first --output %t.out
// RUN: %{run} --save-arguments %t.again --threads 1 && cmp %t.first %t.again
// RUN: %{run} --save-arguments %t.other --seed 1 && not cmp %t.first %t.other
// RUN: %tensors print %t.first | FileCheck %s --match-full-lines
// RUN: %tensors print %t.out | FileCheck %s --check-prefix=RESULT

// FP8 is never 0x7F or 0xFF, and no half of a ternary byte holds the code 0.
// CHECK-DAG: a F8_E4M3 8x256{{( 0x([0-689A-E].|[7F][0-9A-E]))+}}
// CHECK-DAG: ternary I8 8x64{{( 0x[5679ABDEF][5679ABDEF])+}}
// Scales are positive, and bring their data to around 1, also through unpack.
// CHECK-DAG: a_scale F32 8x2{{( 0\.0[0-9]+)+}}
// CHECK-DAG: powers I8 8x8{{( ([0-9]\*)?0x(7[DEF]|8[01]))+}}
// RESULT-NOT: {{nan|inf|\*}}
func.func @f(%a: tensor<8x256xf8E4M3FN> {qgemm.name = "a"},
             %a_scale: tensor<8x2xf32> {qgemm.name = "a_scale"},
             %bytes: tensor<8x64xi8> {qgemm.name = "ternary"},
             %powers: tensor<8x8xi8> {qgemm.name = "powers"},
             %c: tensor<8x8xf16>) -> tensor<8x8xf16> {
  %w = qgemm.unpack %bytes : tensor<8x64xi8> -> tensor<8x256xi2>
  %s = qgemm.unpack %powers : tensor<8x8xi8> -> tensor<8x8xf8E8M0FNU>
  %d = qgemm.matmul lhs(%a : tensor<8x256xf8E4M3FN> scale %a_scale : tensor<8x2xf32> per 1x128)
      rhs(%w : tensor<8x256xi2> as ternary scale %s : tensor<8x8xf8E8M0FNU> per 1x32)
      into %c : tensor<8x8xf16>
  return %d : tensor<8x8xf16>
}
