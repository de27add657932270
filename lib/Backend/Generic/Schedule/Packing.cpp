#include "Packing.h"

#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Numerics/Numerics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

static Layout withoutEmptyDigits(Layout layout) {
  llvm::erase_if(layout.digits,
                 [](const Digit &digit) { return digit.radix == 1; });
  return layout;
}

int64_t generic::getLaneK(const InstructionInfo &info) {
  return std::min(info.k, kWordBits / getElementBits(info.rhsElement));
}

Layout generic::getPanelLayout(int64_t rows, int64_t k, unsigned elementBits) {
  int64_t perWord = kWordBits / elementBits;
  return withoutEmptyDigits({{{kRow, rows},
                              {kColumn, perWord},
                              {kRow, 1, rows},
                              {kColumn, 1, k},
                              {kColumn, k, perWord / k}}});
}

int64_t generic::getPanelRows(const Layout &layout) {
  int64_t rows = layout.getGranule(kRow);
  ArrayRef<Digit> digits = layout.digits;
  bool isPanels = digits.size() >= 3 && digits[0] == Digit{kRow, rows} &&
                  digits[1].isLeading() && digits[2] == Digit{kRow, 1, rows};
  return isPanels ? rows : 0;
}

std::optional<Layout> generic::getWordOrder(const Layout &layout,
                                            unsigned elementBits) {
  bool isRowMajor = layout.digits == Layout::rowMajor().digits;
  if (isRowMajor && layout.packing == Packing{1, 8})
    return Layout::rectangle({1, kWordBits / 8});
  int64_t perWord = kWordBits / llvm::bit_ceil(elementBits);
  bool isPanels = llvm::isPowerOf2_32(elementBits) && getPanelRows(layout) &&
                  layout.getGranule(kColumn) == perWord;
  if (!layout.packing.isDense() || !(isRowMajor || isPanels))
    return std::nullopt;
  return layout.clip({1, perWord});
}

/// The layout follows from the instruction that would multiply these weights by
/// int8 activations.
std::optional<PackedForm> CpuBackend::getPackedForm(const Target &target,
                                                    Type element,
                                                    Encoding encoding) const {
  Builder b(element.getContext());

  Block operands;
  auto makeOperand = [&](Type type, Encoding codes) {
    Value data = operands.addArgument(RankedTensorType::get({1, 1}, type),
                                      b.getUnknownLoc());
    return Operand(
        data, {},
        b.getAttr<ClauseAttr>(codes, 0, BlockAttr(), ArrayAttr(), 0, 0));
  };
  Product product{makeOperand(b.getI8Type(), Encoding::Signed),
                  makeOperand(element, encoding)};
  InstructionInfo info =
      listInstructions(product, target, getLanes(target)).front().getInfo();

  int64_t rows = kPanelVectors * getLanes(target);
  // An FMA's weights are widened a column at a time.
  if (info.k == 1)
    return PackedForm{
        {{{kRow, rows}, {kColumn}, {kRow, 1, rows}}}, encoding, 0};
  Layout layout = getPanelLayout(rows, getLaneK(info), getElementBits(element));
  if (!element.isInteger())
    return PackedForm{layout, encoding, 0};
  // The instructions want unsigned weights, so the offset is added here, once.
  return PackedForm{layout, Encoding::Unsigned,
                    -getIntegerRange(element, encoding).first};
}
