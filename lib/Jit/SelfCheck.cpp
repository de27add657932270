#include "qgemm/Jit/SelfCheck.h"

#include "qgemm/Reference/Interpreter.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;

#pragma clang diagnostic ignored "-Wc23-extensions"
static constexpr char kFunctions[] = {
#embed "SelfChecks.mlir"
    , 0};

namespace {
struct Family {
  StringLiteral instruction, function;
  /// Whether the authors have run it on its hardware.
  bool hasRun = false;
};
} // namespace

static constexpr Family kFamilies[] = {{"tcgen05", "plain"},
                                       {"tcgen05.block_scale", "block_scaled"},
                                       {"mma.block_scale", "block_scaled"},
                                       {"wgmma", "plain", true}};

SmallVector<StringRef> SelfCheck::listNeeded(const llvm::json::Array &report) {
  bool checksAll = llvm::sys::Process::GetEnv("QGEMM_SELF_CHECK") == "all";
  SmallVector<StringRef> needed;
  for (const Family &family : kFamilies)
    if ((checksAll || !family.hasRun) &&
        llvm::any_of(report, [&](const llvm::json::Value &kernel) {
          return kernel.getAsObject()->getString("instruction") ==
                 StringRef(family.instruction);
        }))
      needed.push_back(family.instruction);
  return needed;
}

/// Floats are 0.5, 0.75, 1 or 1.5, with either sign unless they are scales.
/// Bytes are anything. A result starts as NaNs.
static QGemmCheckTensor describeTensor(const Parameter &parameter,
                                       bool isResult) {
  using Pattern = std::pair<uint32_t, uint32_t>;
  Type element = parameter.type.getElementType();
  unsigned width = element.getIntOrFloatBitWidth();
  auto [mask, bits] =
      llvm::TypeSwitch<Type, Pattern>(element)
          .Case([](Float32Type) { return Pattern(0x00C00000, 0x3F000000); })
          .Case([](BFloat16Type) { return Pattern(0x00C0, 0x3F00); })
          .Case([](Float8E4M3FNType) { return Pattern(0x0C, 0x30); })
          .Case([](Float8E8M0FNUType) { return Pattern(0x01, 0x7E); })
          .Default(Pattern(0xFF, 0));
  if (!parameter.name.ends_with("scale"))
    mask |= 1U << (width - 1);
  return {static_cast<uint32_t>(parameter.type.getDimSize(0)),
          static_cast<uint32_t>(parameter.type.getDimSize(1)), width / 8, mask,
          isResult ? ~0U : bits};
}

llvm::Expected<SelfCheck> SelfCheck::prepare(StringRef instruction) {
  const Family *family = llvm::find_if(kFamilies, [&](const Family &each) {
    return each.instruction == instruction;
  });
  SelfCheck check{.instruction = instruction.str(),
                  .text = {kFunctions, "<self-check>"},
                  .options = {.entry = family->function.str(), .tuning = ""}};
  if (Error error =
          Source::parse(check.text, family->function).moveInto(check.source))
    return error;
  for (const Parameter &argument : check.source->getArguments())
    check.tensors.push_back(describeTensor(argument, false));
  for (const Parameter &result : check.source->getResults())
    check.tensors.push_back(describeTensor(result, true));

  runtime::CheckData data(check.tensors, check.source->getArguments().size());
  std::vector<QGemmTensor> tensors = data.describe(data.getBytes().data());
  QGemmCall call = {.tensors = tensors.data()};
  if (Error error = reference::interpret(check.source->getFunction(), call, {}))
    return error;
  check.expected = data.hashResults();
  return check;
}

QGemmSelfCheck SelfCheck::describe() const {
  return {.instruction = instruction.c_str(),
          .tensors = tensors.data(),
          .arguments = static_cast<int32_t>(source->getArguments().size()),
          .results = static_cast<int32_t>(source->getResults().size()),
          .expected = expected};
}
