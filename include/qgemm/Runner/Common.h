// Small things that the parts of qgemm-run share.

#ifndef QGEMM_RUNNER_COMMON_H
#define QGEMM_RUNNER_COMMON_H

#include "qgemm/Compile/Source.h"
#include "qgemm/Reference/Matrix.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qgemm::run {

using llvm::Error;
using llvm::Expected;
using reference::Element;
using reference::Extents;
using reference::kLayer;
using reference::Matrix;

using Shape = SmallVector<int64_t, 4>;

template <typename... Arguments>
Error fail(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

/// The element of a parameter that is known to be a matrix.
inline Element getElement(const Parameter &parameter) {
  return Element::get(parameter.type.getElementType())
      .value_or(Element::getI32());
}

/// The shape of the tensor that a matrix holds.
inline Shape getShape(const Parameter &parameter, Extents extents) {
  int64_t rank = parameter.type.getRank();
  return Shape(
      ArrayRef(reference::describeDense(nullptr, extents, rank).shape, rank));
}

inline Expected<Matrix> allocate(const Parameter &parameter, Extents extents) {
  return Matrix::allocate(getElement(parameter),
                          {extents[kRow], extents[kColumn]}, extents[kLayer]);
}

/// As `[2, 128]`.
inline std::string spell(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_COMMON_H
