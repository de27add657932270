// A vendor's program that turns the text from LLVM into a device's binary.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_ASSEMBLER_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_ASSEMBLER_H

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <string>

namespace mlir::qgemm::tile {

class Assembler {
public:
  virtual ~Assembler() = default;

  /// Text that changes when the program is replaced, found without running it.
  virtual std::string identify() const = 0;

  /// Also adds what the program says about each kernel, such as its spills, to
  /// that kernel's entry in `report`.
  virtual llvm::Expected<std::string>
  assemble(llvm::StringRef text, llvm::StringRef architecture,
           llvm::json::Array &report) const = 0;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_ASSEMBLER_H
