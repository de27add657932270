// An entry is a file: a hash, and then each part after its length. The hash
// covers the file's name too, so a damaged or a misplaced file fails it.

#include "qgemm/Compile/DiskCache.h"

#include "FatalErrors.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <link.h>
#include <random>

using namespace llvm;
using mlir::qgemm::CacheEntry;

/// The linker defines this as the header of the file that we are part of.
// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

static constexpr uint64_t kMostBytes = uint64_t{1} << 30;
static constexpr size_t kHashDigits = 32;
/// LLVM prunes only files with this prefix.
static constexpr StringLiteral kPrefix = "llvmcache-";

/// The linker's hash of the code that is running, even if its file has since
/// been replaced. It is empty if an embedder's link left it out.
static StringRef findBuildId() {
  const auto *base = reinterpret_cast<const char *>(&__ehdr_start);
  ArrayRef segments(
      reinterpret_cast<const ElfW(Phdr) *>(base + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  const auto *first = find_if(
      segments, [](const ElfW(Phdr) & each) { return each.p_type == PT_LOAD; });
  for (const ElfW(Phdr) &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    const char *notes = base + (segment.p_vaddr - first->p_vaddr);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto &note = *reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
      at = alignTo(at + sizeof(note) + note.n_namesz, segment.p_align);
      if (note.n_type == NT_GNU_BUILD_ID)
        return {notes + at, note.n_descsz};
      at = alignTo(at + note.n_descsz, segment.p_align);
    }
  }
  return "";
}

static std::string hash(StringRef head, StringRef tail) {
  BLAKE3 hasher;
  hasher.update(head);
  hasher.update(tail);
  return toHex(hasher.final<kHashDigits / 2>(), /*LowerCase=*/true);
}

static std::string pack(ArrayRef<std::string> parts) {
  std::string bytes;
  raw_string_ostream stream(bytes);
  for (const std::string &part : parts) {
    support::endian::write<uint64_t>(stream, part.size(), endianness::little);
    stream << part;
  }
  return bytes;
}

static std::vector<std::string> unpack(StringRef bytes) {
  std::vector<std::string> parts;
  while (bytes.size() >= sizeof(uint64_t)) {
    uint64_t size = support::endian::read64le(bytes.data());
    parts.emplace_back(bytes.substr(sizeof(size), size));
    bytes = bytes.substr(sizeof(size)).substr(size);
  }
  return parts;
}

std::string mlir::qgemm::getCacheFolder() {
  std::string chosen = sys::Process::GetEnv("QGEMM_CACHE_DIR").value_or("");
  SmallString<128> shared;
  // XDG ignores an empty or a relative setting, but LLVM does not.
  if (!chosen.empty() || !sys::path::cache_directory(shared))
    return chosen;
  if (sys::path::is_absolute(shared))
    return (shared + "/qgemm").str();
  return sys::path::home_directory(shared) ? (shared + "/.cache/qgemm").str()
                                           : "";
}

// Not with LLVM's TempFile, which takes over the process's signal handlers.
std::error_code mlir::qgemm::replaceFile(const std::string &path,
                                         StringRef bytes) {
  std::string draft = path + "." + utohexstr(std::random_device()());
  std::error_code code;
  raw_fd_ostream stream(draft, code, sys::fs::CD_CreateNew);
  if (code)
    return code;
  stream << bytes;
  stream.close();
  code = stream.has_error() ? stream.error() : sys::fs::rename(draft, path);
  stream.clear_error();
  if (code)
    (void)sys::fs::remove(draft);
  return code;
}

CacheEntry::CacheEntry(ArrayRef<std::string> key) {
  StringRef build = findBuildId();
  name = hash((build + LLVM_VERSION_STRING).str(), pack(key));
  if (!build.empty())
    folder = getCacheFolder();
}

std::string CacheEntry::encode(ArrayRef<std::string> parts) const {
  std::string body = pack(parts);
  return hash(name, body) + body;
}

std::optional<std::vector<std::string>>
CacheEntry::decode(StringRef bytes) const {
  StringRef body = bytes.substr(kHashDigits);
  if (!bytes.starts_with(hash(name, body)))
    return std::nullopt;
  return unpack(body);
}

std::optional<std::vector<std::string>> CacheEntry::read() const {
  std::string path = (folder + "/" + kPrefix + name).str();
  sys::fs::file_status status;
  if (folder.empty() || sys::fs::status(path, status) ||
      !sys::fs::is_regular_file(status) ||
      status.getSize() > kMaxCacheEntryBytes)
    return std::nullopt;
  // Not mapped, since touching a mapping of a truncated file is a signal.
  auto file = MemoryBuffer::getFileAsStream(path);
  return file ? decode((*file)->getBuffer()) : std::nullopt;
}

static void prune(StringRef folder) {
  CachePruningPolicy policy;
  policy.Expiration = std::chrono::seconds(0);
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeBytes = kMostBytes;
  // It is fatal to LLVM if the folder vanishes meanwhile.
  consumeError(mlir::qgemm::catchFatalErrors([&]() -> Error {
    pruneCache(folder, policy);
    return Error::success();
  }));
}

void CacheEntry::write(ArrayRef<std::string> parts) const {
  // Whoever can write here can run code as us.
  if (folder.empty() ||
      sys::fs::create_directories(folder, true, sys::fs::owner_all))
    return;
  prune(folder);
  (void)mlir::qgemm::replaceFile((folder + "/" + kPrefix + name).str(),
                                 encode(parts));
}
