#include "Launched.h"

#include "qgemm/Schedule/Schedule.h"
#include "qgemm/Support/SourcePosition.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

Expected<reference::HopperSums>
run::followLaunches(const Program &program, const std::set<int32_t> &launched) {
  // By position in the source, which a front end may give to several products.
  llvm::StringMap<std::set<StringRef>> schedules;
  // With these, stream-K cuts the last wave of several products together.
  std::set<StringRef> shared;
  for (int32_t index : launched) {
    const llvm::json::Object &kernel =
        *program.getReport()[index].getAsObject();
    StringRef schedule = kernel.getString("schedule").value_or("");
    if (kernel.get("problems") && Schedule::names(schedule, "stream_k"))
      shared.insert(schedule);
    if (std::optional<StringRef> positions = kernel.getString("source"))
      for (StringRef position : llvm::split(*positions, ", "))
        schedules[position].insert(schedule);
  }

  SmallVector<MatmulOp> products;
  program.getFunction().walk([&](MatmulOp op) { products.push_back(op); });
  reference::HopperSums sums;
  for (MatmulOp op : products) {
    const std::set<StringRef> &own = schedules[spellSourcePosition(op)];
    if (own.empty())
      sums.addGap(op, "no kernel of its own has run");
    else if (own.size() > 1)
      sums.addGap(op, "another product has the same location");
    else if (shared.contains(*own.begin()))
      sums.addGap(op, "it has stream_k, and shares its launch");
    else if (Error error = sums.add(op, *own.begin()))
      return error;
  }
  return sums;
}
