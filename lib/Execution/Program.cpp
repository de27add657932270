#include "qgemm/Execution/Program.h"

#include "Placement.h"
#include "qgemm/Reference/Interpreter.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;
using llvm::Expected;

// Weak until the interpreter is part of the build.
namespace mlir::qgemm::reference {
[[gnu::weak]] Error interpret(func::FuncOp function, QGemmCall &call);
} // namespace mlir::qgemm::reference

namespace {
class InterpretedProgram final : public Program {
public:
  explicit InterpretedProgram(std::unique_ptr<Source> source)
      : Program(std::move(source), kReferenceTarget) {
    // Calls share the context, so it needs its locks. No thread is started.
    getFunction().getContext()->enableMultithreading();
  }

  Error call(QGemmCall &call) const override {
    return reference::interpret(getFunction(), call);
  }
};
} // namespace

Program::~Program() = default;

Expected<std::unique_ptr<Program>>
Program::compile(llvm::MemoryBufferRef source, const CompileOptions &options) {
  Expected<Placement> placement = choosePlacement(options);
  if (!placement)
    return placement.takeError();
  Expected<std::unique_ptr<Source>> parsed =
      Source::parse(source, options.entry);
  if (!parsed)
    return parsed.takeError();
  if (!placement->target)
    return std::make_unique<InterpretedProgram>(std::move(*parsed));
  return llvm::createStringError("only the reference target runs so far");
}
