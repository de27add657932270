#include "qgemm/Bindings/Bindings.h"

#include "qgemm/Execution/Program.h"

using namespace mlir;
using namespace mlir::qgemm;
using bindings::Failure;

static Failure toFailure(llvm::Error error) {
  if (!error)
    return std::nullopt;
  return toString(std::move(error));
}

static bindings::Slot makeSlot(const Parameter &parameter) {
  bindings::Slot slot{.name = parameter.name,
                      .elementBytes =
                          parameter.type.getElementTypeBitWidth() / 8,
                      .rank = parameter.type.getRank()};
  llvm::raw_string_ostream(slot.element) << parameter.type.getElementType();
  return slot;
}

Failure bindings::compile(std::string_view source, std::string_view entry,
                          std::string_view target, std::string_view schedule,
                          int device, Function &function) {
  auto program = Program::compile(llvm::MemoryBufferRef(source, "<source>"),
                                  {.entry = std::string(entry),
                                   .target = std::string(target),
                                   .schedule = std::string(schedule),
                                   .device = device});
  if (!program)
    return toFailure(program.takeError());
  function.program = std::move(*program);
  function.warnings = function.program->getWarnings().vec();
  function.runsOnGpu = function.program->runsOnGpu();
  for (const Parameter &argument : function.program->getArguments())
    function.arguments.push_back(makeSlot(argument));
  for (const Parameter &result : function.program->getResults())
    function.results.push_back(makeSlot(result));
  function.program->getFunction().walk([&](func::ReturnOp op) {
    for (auto [slot, value] : llvm::zip(function.results, op.getOperands()))
      slot.isPacked = isa_and_present<PackOp>(value.getDefiningOp());
  });
  return std::nullopt;
}

Failure bindings::call(const Function &function, QGemmCall &call) {
  return toFailure(function.program->call(call));
}

Failure bindings::synchronize(int device) {
  llvm::Expected<const Device &> gpu = Device::get(device);
  return toFailure(gpu ? gpu->synchronize() : gpu.takeError());
}

std::vector<std::string> bindings::listTargets() {
  return getRunnableTargets();
}
