// The text of a tuning file.

#include "qgemm/Schedule/Tuning.h"

#include "mlir/Support/LLVM.h"
#include "qgemm/Support/Json.h"
#include "qgemm/Support/Limits.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
namespace json = llvm::json;

static constexpr StringLiteral kVersionKey = "qgemm_tuning";
static constexpr int64_t kVersion = 1;

std::string TunedSchedule::describeRows() const {
  return minRows == maxRows ? llvm::formatv("M={0}", maxRows).str()
                            : llvm::formatv("M={0}..{1}", minRows, maxRows);
}

/// Unsigned, since LLVM's reader of signed numbers overflows on the float 2^63.
static bool mapCount(const json::Value &object, llvm::StringLiteral key,
                     int64_t &count, json::Path path) {
  uint64_t number = 0;
  bool isFound = json::ObjectMapper(object, path).map(key, number);
  if (!isFound)
    path.field(key).report("expected a count");
  count = static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX));
  return isFound;
}

namespace mlir::qgemm {
// NOLINTNEXTLINE(misc-use-internal-linkage): LLVM's templates look it up.
bool fromJSON(const json::Value &value, TunedSchedule &entry, json::Path path) {
  json::ObjectMapper fields(value, path);
  if (!fields || !fields.map("target", entry.target) ||
      !fields.map("product", entry.product) ||
      !mapCount(value, "n", entry.n, path) ||
      !mapCount(value, "k", entry.k, path) ||
      !mapCount(value, "min_m", entry.minRows, path) ||
      !mapCount(value, "max_m", entry.maxRows, path) ||
      !fields.map("schedule", entry.schedule))
    return false;
  if (entry.minRows >= 1 && entry.minRows <= entry.maxRows &&
      entry.maxRows <= kMaxSize)
    return true;
  path.report("expected 1 <= min_m <= max_m <= 2^30");
  return false;
}
} // namespace mlir::qgemm

llvm::Expected<Tuning> qgemm::parseTuning(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  Tuning tuning;
  if (text.trim().empty())
    return tuning;
  llvm::Expected<json::Value> file = parseJson(text);
  if (!file)
    return createStringError("it " + toString(file.takeError()));

  int64_t version = 0;
  json::Path::Root root("the file");
  json::ObjectMapper fields(*file, root);
  if (!fields || !mapCount(*file, kVersionKey, version, root))
    return createStringError("it is not a tuning file: it has no number '" +
                             kVersionKey + "'");
  if (version != kVersion)
    return createStringError("it is of version " + Twine(version) +
                             ", but this qgemm reads version " +
                             Twine(kVersion));
  if (!fields.map("schedules", tuning))
    return createStringError("it is damaged: " + toString(root.getError()));
  return tuning;
}

std::string qgemm::printTuning(ArrayRef<TunedSchedule> tuning) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream, /*IndentSize=*/2);
  auto printEntry = [&](const TunedSchedule &entry) {
    out.attribute("target", entry.target);
    out.attribute("product", entry.product);
    out.attribute("n", entry.n);
    out.attribute("k", entry.k);
    out.attribute("min_m", entry.minRows);
    out.attribute("max_m", entry.maxRows);
    out.attribute("schedule", entry.schedule);
  };
  out.object([&] {
    out.attribute(kVersionKey, kVersion);
    out.attributeArray("schedules", [&] {
      for (const TunedSchedule &entry : tuning)
        out.object([&] { printEntry(entry); });
    });
  });
  stream << '\n';
  return text;
}
