#include "qgemm/Schedule/Packing.h"

#include "qgemm/Schedule/Select.h"

using namespace mlir;
using namespace mlir::qgemm;

Layout qgemm::getPanelLayout(int64_t rows, int64_t depth,
                             unsigned elementBits) {
  int64_t perByte = std::max(1U, 8 / elementBits);
  Layout layout{{{kRow, rows},
                 {kColumn, depth * perByte},
                 {kRow, 1, rows},
                 {kColumn, 1, depth},
                 {kColumn, depth, perByte}}};
  llvm::erase_if(layout.digits,
                 [](const Digit &digit) { return digit.radix == 1; });
  return layout;
}

std::optional<PackedForm>
qgemm::getPackedForm(const Target &target, Type element, Encoding encoding) {
  unsigned bits = element.getIntOrFloatBitWidth();
  if (target.isGpu() || !llvm::isPowerOf2_32(bits))
    return std::nullopt;
  Layout layout = getPanelLayout(kPanelVectors * getLanes(target),
                                 element.isInteger() ? kBytesPerLane : 1, bits);
  // The instructions want unsigned weights, so the offset is added here, once.
  if (encoding == Encoding::Ternary)
    return PackedForm{layout, Encoding::Unsigned, 1};
  return PackedForm{layout, encoding, 0};
}
