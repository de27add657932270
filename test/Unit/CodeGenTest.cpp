// Generating and loading code for any CPU.

#include "GenerateCode.h"
#include "qgemm/Jit/LoadedCode.h"

using namespace mlir;
using namespace mlir::qgemm;

TEST(CodeGen, SurvivesBadInlineAssembly) {
  EXPECT_TRUE(holds(
      generate("generic",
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
