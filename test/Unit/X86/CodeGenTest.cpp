#include "../GenerateCode.h"

using namespace mlir::qgemm;

TEST(CodeGen, KeepsAMultiplyAndAnAddApartOnX86) {
  EXPECT_TRUE(holds(generate("avx2", kMultiplyThenAdd), "vmulss"));
}

static const char *const kWideDot = R"(
  %sums = llvm.load %p : !llvm.ptr -> vector<16xi32>
  %bytes = llvm.load %p : !llvm.ptr -> vector<64xi8>
  %dot = llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"(%sums, %bytes, %bytes)
      : (vector<16xi32>, vector<64xi8>, vector<64xi8>) -> vector<16xi32>
  llvm.store %dot, %p : vector<16xi32>, !llvm.ptr)";

TEST(CodeGen, SurvivesAnInstructionThatTheTargetLacks) {
  EXPECT_TRUE(holds(generate("avx2", kWideDot), "LLVM cannot generate"));
  EXPECT_TRUE(holds(generate("avx512-vnni", kWideDot), "vpdpbusd\t%zmm"));
}
