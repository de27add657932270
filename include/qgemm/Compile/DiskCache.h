// Keeps compiled code between processes. Nothing here fails: an entry that
// cannot be read is a miss, and one that cannot be written is dropped.

#ifndef QGEMM_COMPILE_DISKCACHE_H
#define QGEMM_COMPILE_DISKCACHE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qgemm {

/// $QGEMM_CACHE_DIR, or else `qgemm` in the XDG cache. It is empty if there is
/// no home folder either, and it need not exist.
std::string getCacheFolder();

/// Others see the old file or the whole new one.
std::error_code replaceFile(const std::string &path, llvm::StringRef bytes);

/// The place of one list of byte strings.
class CacheEntry {
public:
  /// `key` is all that the contents depend on, besides this library's build.
  explicit CacheEntry(llvm::ArrayRef<std::string> key);

  std::optional<std::vector<std::string>> read() const;
  void write(llvm::ArrayRef<std::string> parts) const;

  /// The contents of the entry's file, and back. A damaged file gives nothing.
  std::string encode(llvm::ArrayRef<std::string> parts) const;
  std::optional<std::vector<std::string>> decode(llvm::StringRef bytes) const;

private:
  std::string name;
  /// Empty if nothing can be cached.
  std::string folder;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_DISKCACHE_H
