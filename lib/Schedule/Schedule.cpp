// The text form of a schedule.

#include "qgemm/Schedule/Schedule.h"

#include "qgemm/Support/Limits.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::qgemm;
using llvm::ArrayRef;
using llvm::StringRef;
using llvm::Twine;

namespace {

constexpr llvm::StringLiteral kVersion = "v1";
constexpr int64_t kMaxNumber = 4096;

constexpr StringRef kOperands[] = {"fp8", "int8", "bf16", "f16"};
constexpr StringRef kOverlaps[] = {"none", "decoding", "sums"};
constexpr StringRef kSums[] = {"f32", "f16"};
constexpr StringRef kCopyMethods[] = {"direct", "plain", "cp.async", "tma"};
constexpr StringRef kGatings[] = {"none", "together", "shared", "two_pass"};
constexpr StringRef kBooleans[] = {"no", "yes"};

/// Calls `visitor` on every field, saying whether it matters to the kernel.
template <typename Visitor>
void visitFields(Schedule &s, Visitor &visitor) {
  bool isMatmul = s.isMatmul(), isGpu = s.isForGpu();
  visitor.word("instruction", isMatmul, s.instruction);
  visitor.numbers("tile", true, {&s.tile[kRow], &s.tile[kColumn], &s.tileK});
  visitor.numbers("band", true, {&s.band});
  visitor.numbers("vector", !isMatmul || !isGpu,
                  {&s.vector[kRow], &s.vector[kColumn]});
  visitor.numbers("registers", isMatmul && !isGpu,
                  {&s.registers[kRow], &s.registers[kColumn]});
  visitor.numbers("warps", isGpu, {&s.warps[kRow], &s.warps[kColumn]});
  visitor.choice("copy", isMatmul, s.copy, kCopyMethods);
  visitor.choice("gating", s.gating != Gating::None, s.gating, kGatings);
  bool isGpuMatmul = isMatmul && isGpu;
  visitor.numbers("stages", isMatmul, {&s.stages});
  visitor.numbers("cluster", isGpuMatmul, {&s.cluster});
  visitor.choice("roles", isGpuMatmul, s.warpSpecialized, kBooleans);
  visitor.choice("persistent", isGpuMatmul, s.persistent, kBooleans);
  visitor.choice("operands", isGpuMatmul, s.operands, kOperands);
  visitor.numbers("step", s.step != 0, {&s.step});
  visitor.choice("sums", s.f16Accumulators, s.f16Accumulators, kSums);
  visitor.choice("fold", isGpuMatmul || s.foldScales, s.foldScales, kBooleans);
  visitor.choice("swap", isGpuMatmul, s.swapOperands, kBooleans);
  visitor.numbers("split", isGpuMatmul, {&s.splitK});
  int64_t streamK = s.streamK;
  visitor.numbers("stream_k", s.streamK != 0, {&streamK}, 0);
  s.streamK = static_cast<int32_t>(streamK);
  visitor.choice("ping_pong", s.pingPong, s.pingPong, kBooleans);
  visitor.choice("store", isGpuMatmul, s.store, kCopyMethods);
  visitor.numbers("copiers", s.warpSpecialized, {&s.producerWarps});
  visitor.numbers("blocks", isGpuMatmul, {&s.blocks});
  visitor.numbers("unroll", isGpuMatmul, {&s.unroll});
  visitor.choice("overlap", isGpuMatmul, s.overlap, kOverlaps);
  visitor.choice("stream", s.copy == CopyMethod::Bulk, s.evictFirst, kBooleans);
  visitor.choice("early", isGpuMatmul || s.dependentLaunch, s.dependentLaunch,
                 kBooleans);
  visitor.numbers("prefetch", isGpuMatmul && s.dependentLaunch, {&s.prefetch},
                  0);
}

/// Lists every field as `name=value`.
struct Printer {
  void word(StringRef name, bool matters, const Twine &value) {
    entries.push_back({(name + "=" + value).str(), matters});
  }
  void numbers(StringRef name, bool matters, ArrayRef<int64_t *> values,
               int64_t = 1) {
    auto parts = llvm::map_to_vector(
        values, [](const int64_t *value) { return std::to_string(*value); });
    word(name, matters, llvm::join(parts, "x"));
  }
  template <typename T>
  void choice(StringRef name, bool matters, T value,
              ArrayRef<StringRef> names) {
    word(name, matters, names[static_cast<size_t>(value)]);
  }

  struct Entry {
    std::string text;
    bool matters;
  };
  std::vector<Entry> entries;
};

std::vector<Printer::Entry> listEntries(Schedule schedule) {
  Printer printer;
  visitFields(schedule, printer);
  return std::move(printer.entries);
}

/// Applies one `key=text` entry.
struct Setter {
  void word(StringRef name, bool, std::string &value) {
    if (!matches(name))
      return;
    value = text.str();
    if (text.empty() || !llvm::all_of(text, [](char c) {
          return llvm::isAlnum(c) || c == '.' || c == '_';
        }))
      wanted = "a name";
  }
  void numbers(StringRef name, bool, ArrayRef<int64_t *> values,
               int64_t least = 1) {
    if (!matches(name))
      return;
    auto parts = llvm::to_vector(llvm::split(text, 'x'));
    // A tile may hold a whole row. Its K may be left to its default.
    int64_t most = name == "tile" ? kMaxRowLength : kMaxNumber;
    bool isValid =
        parts.size() == values.size() || (name == "tile" && parts.size() == 2);
    for (auto [part, value] : llvm::zip(parts, values))
      isValid &=
          !part.getAsInteger(10, *value) && *value >= least && *value <= most;
    if (!isValid)
      wanted =
          llvm::join(llvm::SmallVector<StringRef>(values.size(), "N"), "x") +
          ", with N from " + std::to_string(least) + " to " +
          std::to_string(most);
  }
  template <typename T>
  void choice(StringRef name, bool, T &value, ArrayRef<StringRef> names) {
    if (!matches(name))
      return;
    const StringRef *found = llvm::find(names, text);
    if (found == names.end())
      wanted = "one of " + llvm::join(names, ", ");
    else
      value = static_cast<T>(found - names.begin());
  }
  bool matches(StringRef name) {
    keys.push_back(name);
    return name == key;
  }

  StringRef key, text;
  llvm::SmallVector<StringRef> keys;
  std::string wanted;
};

} // namespace

bool Schedule::isStale(StringRef text) {
  StringRef version = text.trim().split(':').first;
  unsigned number = 0;
  return version != kVersion && version.consume_front("v") &&
         !version.getAsInteger(10, number);
}

llvm::Error Schedule::update(StringRef text) {
  auto [version, entries] = text.trim().split(':');
  if (version != kVersion)
    return llvm::createStringError("it must start with '" + kVersion + ":'");
  for (StringRef entry : llvm::split(entries, ',')) {
    if (entry.trim().empty())
      continue;
    auto [key, value] = entry.split('=');
    Setter setter{key.trim(), value.trim()};
    visitFields(*this, setter);
    if (!llvm::is_contained(setter.keys, setter.key))
      return llvm::createStringError("'" + setter.key +
                                     "' is not a field; the fields are " +
                                     llvm::join(setter.keys, ", "));
    if (!setter.wanted.empty())
      return llvm::createStringError(setter.key + " is '" + setter.text +
                                     "', but must be " + setter.wanted);
  }
  return llvm::Error::success();
}

bool Schedule::names(StringRef text, StringRef field) {
  return llvm::any_of(
      llvm::split(text.split(':').second, ','),
      [&](StringRef entry) { return entry.split('=').first.trim() == field; });
}

std::string Schedule::str(Fields fields) const {
  std::vector<Printer::Entry> entries = listEntries(*this);
  std::vector<Printer::Entry> defaults =
      fields == Fields::All ? listEntries({}) : entries;
  llvm::SmallVector<std::string> shown;
  for (auto [entry, usual] : llvm::zip(entries, defaults))
    if (entry.matters || entry.text != usual.text)
      shown.push_back(entry.text);
  return (kVersion + ":" + llvm::join(shown, ",")).str();
}

llvm::Expected<Schedule> Schedule::normalized() const {
  Schedule result;
  if (llvm::Error error = result.update(str()))
    return llvm::createStringError("the schedule '" + str() + "' is invalid: " +
                                   llvm::toString(std::move(error)));
  return result;
}

llvm::hash_code mlir::qgemm::hash_value(const Schedule &schedule) {
  return llvm::hash_value(schedule.str());
}
