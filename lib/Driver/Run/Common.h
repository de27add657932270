// Small things that the parts of qgemm-run share.

#ifndef QGEMM_LIB_DRIVER_RUN_COMMON_H
#define QGEMM_LIB_DRIVER_RUN_COMMON_H

#include "qgemm/Execution/Source.h"
#include "qgemm/Reference/Matrix.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qgemm::run {

using llvm::Error;
using llvm::Expected;
using reference::Element;
using reference::Matrix;

template <typename... Arguments>
Error fail(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

/// The element of a parameter that is known to be a matrix.
inline Element getElement(const Parameter &parameter) {
  return *Element::get(parameter.type.getElementType());
}

/// The shape of the tensor that a matrix of `shape` holds.
inline SmallVector<int64_t, 2> getShape(const Parameter &parameter,
                                        Point shape) {
  return SmallVector<int64_t, 2>(
      ArrayRef(shape).take_back(parameter.type.getRank()));
}

/// As `[2, 128]`.
inline std::string spell(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_DRIVER_RUN_COMMON_H
