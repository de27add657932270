#include "qgemm/Compile/Report.h"

#include "qgemm/Pipelines/Stages.h"

using namespace mlir;
namespace json = llvm::json;

json::Array qgemm::readReport(ModuleOp lowered) {
  json::Array report;
  auto kernels = lowered->getAttrOfType<ArrayAttr>(kReportAttr);
  if (!kernels)
    return report;
  for (auto entries : kernels.getAsRange<DictionaryAttr>()) {
    json::Object kernel;
    for (NamedAttribute entry : entries) {
      std::string key = entry.getName().str();
      if (auto text = dyn_cast<StringAttr>(entry.getValue()))
        // The text may quote a user's name for a tensor, which is any bytes.
        kernel[key] = json::fixUTF8(text);
      else
        kernel[key] = cast<IntegerAttr>(entry.getValue()).getInt();
    }
    report.push_back(std::move(kernel));
  }
  return report;
}

void qgemm::printReport(raw_ostream &stream, const json::Array &report) {
  for (const json::Value &value : report) {
    const json::Object &kernel = *value.getAsObject();
    stream << "kernel " << kernel.getString("name").value_or("") << '\n';
    for (const auto *entry : json::sortedElements(kernel)) {
      if (entry->first == "name")
        continue;
      stream << "  " << StringRef(entry->first) << ": ";
      if (std::optional<StringRef> text = entry->second.getAsString())
        stream << *text << '\n';
      else
        stream << entry->second << '\n';
    }
  }
}
