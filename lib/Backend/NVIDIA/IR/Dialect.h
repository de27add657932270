// The `qnvidia` dialect: this back end's targets and instructions, and its
// own ops.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H
#define QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::nvidia {

const Backend &getBackend();

} // namespace mlir::qgemm::tile::nvidia

#include "Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Attrs.h.inc"

#define GET_OP_CLASSES
#include "Ops.h.inc"

namespace mlir::qgemm::tile::nvidia {

/// The address space of tensor memory.
inline constexpr unsigned kTensorMemory = 6;

inline bool isInTensorMemory(ViewOp view) {
  return cast<LLVM::LLVMPointerType>(view.getData().getType())
             .getAddressSpace() == kTensorMemory;
}

inline bool usesTcgen05(const Schedule &s) {
  return s.uses<Tcgen05Attr>() || s.uses<Tcgen05BlockScaleAttr>();
}

/// Whether the instruction takes MX or NVFP4 operands with their scales.
inline bool appliesBlockScales(const Schedule &s) {
  return s.uses<MmaBlockScaleAttr>() || s.uses<Tcgen05BlockScaleAttr>();
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H
