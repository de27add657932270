// Cache entries. The input is a file, and also an entry's parts with a `|`
// between each two. Damage to an entry makes it a miss.

#include "Fuzz.h"
#include "Jit/Binary.h"
#include "qgemm/Compile/DiskCache.h"
#include "qgemm/Compile/Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qgemm;

static void fuzz(StringRef input) {
  static const CacheEntry entry({"key"}), other({"other"});
  // libFuzzer can learn a checksum from its comparison.
  assert(!(entry.decode(input) && other.decode(input)));

  auto pieces = llvm::split(input, '|');
  std::vector<std::string> parts(pieces.begin(), pieces.end());
  std::string file = entry.encode(parts);
  assert(entry.decode(file) == parts && !other.decode(file));
  size_t place = llvm::xxh3_64bits(input) % file.size();
  assert(!entry.decode(StringRef(file).take_front(place)));
  file[place] ^= 1;
  assert(!entry.decode(file));

  std::vector<std::string> warnings, sameWarnings;
  std::optional<Binary> binary = Binary::restore(parts, warnings);
  if (!binary)
    return;
  printReport(llvm::nulls(), binary->report);
  std::optional<Binary> same =
      Binary::restore(binary->store(warnings), sameWarnings);
  assert(same && same->object == binary->object &&
         same->images == binary->images && sameWarnings == warnings);
}
