// Bytecode has no brackets to count. But MLIR reads it without recursion, apart
// from the attributes that it stores as text, so the result can be measured.

#include "qgemm/Support/CheckLimits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;

namespace {
/// Each function gives up once it is past the limit, which bounds its
/// recursion.
class DepthChecker {
public:
  bool fits(Block &block, int64_t depth) {
    auto valueFits = [&](Value value) {
      return fits(value.getType()) && fits(Attribute(value.getLoc()));
    };
    return depth <= kMaxSourceNesting &&
           llvm::all_of(block.getArguments(), valueFits) &&
           llvm::all_of(block, [&](Operation &op) {
             return fits(Attribute(op.getLoc())) &&
                    fits(Attribute(op.getAttrDictionary())) &&
                    llvm::all_of(op.getResults(), valueFits) &&
                    llvm::all_of(op.getRegions(), [&](Region &region) {
                      return llvm::all_of(region, [&](Block &nested) {
                        return fits(nested, depth + 1);
                      });
                    });
           });
  }

private:
  template <typename Element>
  bool fits(Element element) {
    return measure(element, 0) <= kMaxAliasNesting;
  }

  template <typename Element>
  int64_t measure(Element element, int64_t above) {
    if (above > kMaxAliasNesting)
      return above;
    if (auto known = heights.find(element.getAsOpaquePointer());
        known != heights.end())
      return known->second;
    int64_t height = 0;
    auto visit = [&](auto inner) {
      if (inner && height <= kMaxAliasNesting)
        height = std::max(height, 1 + measure(inner, above + 1));
    };
    element.walkImmediateSubElements(visit, visit);
    return heights[element.getAsOpaquePointer()] = height;
  }

  DenseMap<const void *, int64_t> heights;
};
} // namespace

Error qgemm::checkBytecodeNesting(llvm::MemoryBufferRef bytecode,
                                  const DialectRegistry &registry) {
  for (StringRef rest = bytecode.getBuffer();
       !(rest = rest.substr(rest.find("affine_"))).empty();) {
    StringRef text = rest.take_until([](char c) { return c == 0; });
    if (Error error = checkNesting(text))
      return error;
    rest = rest.drop_front(text.size());
  }

  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  Block block;
  if (failed(readBytecodeFile(
          bytecode, &block,
          ParserConfig(&context, /*verifyAfterParse=*/false))) ||
      DepthChecker().fits(block, 0))
    return Error::success();
  return llvm::createStringError(
      "its regions nest deeper than the limit of " + Twine(kMaxSourceNesting) +
      ", or its attributes deeper than the limit of " +
      Twine(kMaxAliasNesting));
}
