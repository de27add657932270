// Recognises the unpacking of narrow numbers from wider integers, by what it
// computes and not by the ops that it is written in.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BITFIELDS_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BITFIELDS_H

#include "Access.h"

namespace mlir::qgemm::raising {

/// The stored integers whose bit fields hold the numbers of `form`, if there
/// are such. A byte that is reinterpreted as a float is one field.
std::optional<Form> findBitField(const Form &form);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BITFIELDS_H
