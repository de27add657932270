// What LLVM makes of lowered IR, whichever passes wrote it.

#ifndef QGEMM_TEST_UNIT_GENERATECODE_H
#define QGEMM_TEST_UNIT_GENERATECODE_H

#include "mlir/Parser/Parser.h"
#include "qgemm/Compile/CodeGen.h"

#include <gtest/gtest.h>

namespace mlir::qgemm {

/// The code of an entry whose `body` can use %p, or else the error.
inline std::string generate(StringRef target, const std::string &body,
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

inline testing::AssertionResult holds(const std::string &text, StringRef part) {
  return testing::AssertionResult(StringRef(text).contains(part)) << text;
}

inline constexpr const char *kMultiplyThenAdd = R"(
  %x = llvm.load %p : !llvm.ptr -> f32
  %square = llvm.fmul %x, %x : f32
  %sum = llvm.fadd %square, %x : f32
  llvm.store %sum, %p : f32, !llvm.ptr)";

} // namespace mlir::qgemm

#endif // QGEMM_TEST_UNIT_GENERATECODE_H
