// What LLVM makes of lowered IR, whichever passes wrote it.

#include "qgemm/Compile/CodeGen.h"
#include "mlir/Parser/Parser.h"
#include "qgemm/Jit/LoadedCode.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::qgemm;

/// The code of an entry whose `body` can use %p, or else the error.
static std::string generate(StringRef target, const std::string &body,
                            CodeForm form = CodeForm::Assembly) {
  auto source = cantFail(
      Source::parse({"func.func @unused() { return }", "test"}, "unused"));
  auto module = parseSourceString<ModuleOp>(
      "llvm.func @absent() -> i32\n"
      "llvm.func @qgemm_entry(%p: !llvm.ptr) -> i32 {" +
          body + R"(
        %ok = llvm.mlir.constant(0 : i32) : i32
        llvm.return %ok : i32
      })",
      source->getFunction().getContext());
  if (!module)
    return toString(source->takeErrors());
  llvm::Expected<std::string> code =
      generateCode(*source, *module,
                   Machine::forKernels(cantFail(lookupTarget(target))), form);
  return code ? *code : toString(code.takeError());
}

static testing::AssertionResult holds(const std::string &text, StringRef part) {
  return testing::AssertionResult(StringRef(text).contains(part)) << text;
}

TEST(CodeGen, KeepsAMultiplyAndAnAddApart) {
  const std::string body = R"(
    %x = llvm.load %p : !llvm.ptr -> f32
    %square = llvm.fmul %x, %x : f32
    %sum = llvm.fadd %square, %x : f32
    llvm.store %sum, %p : f32, !llvm.ptr)";
  EXPECT_TRUE(holds(generate("avx2", body), "vmulss"));
  // Without .rn, ptxas may still fuse them. With .ftz they would flush.
  std::string ptx = generate("sm_89", body);
  EXPECT_TRUE(holds(ptx, "mul.rn.f32"));
  EXPECT_TRUE(holds(ptx, "add.rn.f32"));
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

TEST(CodeGen, SurvivesBadInlineAssembly) {
  EXPECT_TRUE(holds(
      generate("avx2",
               R"(llvm.inline_asm has_side_effects "nonsense", "" : () -> ())",
               CodeForm::Object),
      "invalid instruction mnemonic 'nonsense'"));
}

TEST(LoadedCode, FindsWhatABaselineCpuDoesInSoftware) {
  std::string object = generate("generic", R"(
    %slot = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %workspace = llvm.load %slot : !llvm.ptr -> !llvm.ptr
    %x = llvm.load %workspace : !llvm.ptr -> f32
    %whole = llvm.intr.roundeven(%x) : (f32) -> f32
    %fused = llvm.intr.fma(%whole, %x, %x) : (f32, f32, f32) -> f32
    %half = llvm.fptrunc %fused : f32 to f16
    %wide = llvm.fpext %half : f16 to f32
    %brain = llvm.fptrunc %wide : f32 to bf16
    %result = llvm.fpext %brain : bf16 to f32
    llvm.store %result, %workspace : f32, !llvm.ptr)",
                                CodeForm::Object);
  LoadedCode code;
  QGemmGpuModule kernels = {};
  ASSERT_EQ(toString(code.load(object, kernels)), "");
  // 18 * 18.5 + 18.5 is 351.5, between the bf16 values 350 and 352.
  float value = 18.5F;
  QGemmCall call = {.workspace = &value};
  EXPECT_EQ(code(call), QGEMM_OK);
  EXPECT_EQ(value, 352.0F);
}

TEST(LoadedCode, NamesAMissingSymbol) {
  std::string object = generate(
      "generic", "%x = llvm.call @absent() : () -> i32", CodeForm::Object);
  LoadedCode code;
  QGemmGpuModule kernels = {};
  EXPECT_TRUE(holds(toString(code.load(object, kernels)), "absent"));
}
