// Decodes narrow elements to bytes with `tbl`.

#include "Passes.h"
#include "qgemm/Backend/Generic/DecodingTable.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::arm {
#define GEN_PASS_DEF_DECODEBYLOOKUP
#include "Passes.h.inc"

namespace {

Value lookUp(Emitter &b, const generic::DecodingTable &table) {
  auto bytes = VectorType::get(table.kEntries, b.getI8Type());
  if (table.value.getType() != bytes || table.isMask())
    return nullptr;
  return callIntrinsic(b, "llvm.aarch64.neon.tbl1", bytes,
                       {b.constants(b.getI8Type(), table.entries),
                        b.zext(table.codes, b.getI8Type())});
}

struct DecodeByLookup : impl::DecodeByLookupBase<DecodeByLookup> {
  void runOnOperation() override {
    generic::decodeByLookup(getOperation(), lookUp);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::arm
