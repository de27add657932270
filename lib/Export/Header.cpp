// The C header of an exported function. The user's names appear only as parts
// of identifiers, so no text of theirs can end a comment or be a keyword.

#include "qgemm/Export/Export.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qgemm;

#pragma clang diagnostic ignored "-Wc23-extensions"
static constexpr char kRuntimeHeader[] = {
#embed "../../include/qgemm/Runtime/Runtime.h"
    , 0};

namespace {
/// An argument or a result, in C.
struct Tensor {
  const Parameter *parameter;
  std::string name, pointerType;
  /// An argument's size along each axis.
  SmallVector<std::string> sizes;
};

class HeaderPrinter {
public:
  HeaderPrinter(raw_ostream &out, const Source &source, StringRef symbol)
      : out(out), symbol(symbol), argumentCount(source.getArguments().size()) {
    // The wrappers' parameters must not hide the entry.
    taken.insert(symbol);
    for (const Parameter &argument : source.getArguments())
      addSizes(addTensor(argument, "in_", "const "));
    for (const Parameter &result : source.getResults())
      addTensor(result, "out_", "");
  }

  void print();

private:
  std::string makeName(const Twine &text) {
    std::string name = text.str();
    std::ranges::replace_if(
        name, [](char c) { return !llvm::isAlnum(c); }, '_');
    while (!taken.insert(name).second || isReservedInC(name))
      name += '2';
    return name;
  }

  Tensor &addTensor(const Parameter &parameter, StringRef prefix,
                    StringRef qualifier) {
    Type element = parameter.type.getElementType();
    StringRef type = element.isF32()         ? "float"
                     : element.isInteger(32) ? "int32_t"
                     : element.isInteger(64) ? "int64_t"
                                             : "void";
    return tensors.emplace_back(Tensor{&parameter,
                                       makeName(prefix + parameter.name),
                                       (qualifier + type + " *").str()});
  }

  void addSizes(Tensor &tensor) {
    for (auto [axis, size] :
         llvm::enumerate(tensor.parameter->type.getShape())) {
      if (ShapedType::isStatic(size)) {
        tensor.sizes.push_back(std::to_string(size));
        continue;
      }
      NamedSize named = tensor.parameter->dims[axis].value_or(
          NamedSize{llvm::formatv("{0}.{1}", tensor.name, axis)});
      std::string &variable = sizes[named.name];
      if (variable.empty())
        variable = makeName("size_" + named.name);
      std::string text = variable;
      if (named.divisor != 1)
        text = llvm::formatv("({0} + {1}) / {2}", text, named.divisor - 1,
                             named.divisor);
      if (named.factor != 1)
        text += " * " + std::to_string(named.factor);
      tensor.sizes.push_back(text);
    }
  }

  void printSignature(StringRef suffix, ArrayRef<std::string> others);
  void printQuery();
  void printRun();

  raw_ostream &out;
  StringRef symbol;
  size_t argumentCount;
  SmallVector<Tensor, 0> tensors;
  /// The parameter for each dynamic size.
  llvm::MapVector<std::string, std::string, llvm::StringMap<unsigned>> sizes;
  llvm::StringSet<> taken;
};
} // namespace

void HeaderPrinter::printSignature(StringRef suffix,
                                   ArrayRef<std::string> others) {
  SmallVector<std::string> parameters;
  for (const auto &size : sizes)
    parameters.push_back("int64_t " + size.second);
  llvm::append_range(parameters, others);
  out << "static inline int32_t " << symbol << suffix << "(\n    "
      << llvm::join(parameters, ",\n    ") << ") {\n";
}

void HeaderPrinter::printQuery() {
  out << "/// Gives the shape of every tensor, and the size of the workspace.\n"
         "/// It needs no data. Either pointer may be null.\n";
  printSignature("_query", {llvm::formatv("QGemmTensor qgemm_tensors[{0}]",
                                          std::max<size_t>(tensors.size(), 1)),
                            "int64_t *qgemm_workspace_bytes"});
  out << llvm::formatv("  QGemmTensor qgemm_own[{0}];\n"
                       "  QGemmCall qgemm_call;\n"
                       "  int32_t qgemm_status;\n"
                       "  memset(&qgemm_call, 0, sizeof(qgemm_call));\n"
                       "  qgemm_call.tensors = qgemm_tensors ? qgemm_tensors : "
                       "qgemm_own;\n"
                       "  memset(qgemm_call.tensors, 0, sizeof(qgemm_own));\n",
                       std::max<size_t>(tensors.size(), 1));
  auto makeDense = [&](size_t first, size_t end) {
    for (size_t i : llvm::seq(first, end))
      out << llvm::formatv("  qgemmMakeDense(&qgemm_call.tensors[{0}], {1});\n",
                           i, tensors[i].parameter->type.getRank());
  };
  for (auto [i, tensor] : llvm::enumerate(tensors))
    for (auto [axis, size] : llvm::enumerate(tensor.sizes))
      out << llvm::formatv("  qgemm_call.tensors[{0}].shape[{1}] = {2};\n", i,
                           axis, size);
  makeDense(0, argumentCount);
  out << "  qgemm_call.isQuery = 1;\n  qgemm_status = " << symbol
      << "(&qgemm_call);\n";
  makeDense(argumentCount, tensors.size());
  out << "  if (qgemm_workspace_bytes)\n"
         "    *qgemm_workspace_bytes = qgemm_call.workspaceBytes;\n"
         "  return qgemm_status;\n}\n\n";
}

void HeaderPrinter::printRun() {
  auto parameters = llvm::map_to_vector(tensors, [](const Tensor &tensor) {
    return tensor.pointerType + tensor.name;
  });
  parameters.append({"void *qgemm_workspace", "int64_t qgemm_workspace_bytes",
                     "void *qgemm_stream"});
  out << "/// Calls it on row-major tensors without gaps.\n";
  printSignature("_run", parameters);
  out << "  QGemmTensor qgemm_tensors[" << std::max<size_t>(tensors.size(), 1)
      << "];\n  QGemmCall qgemm_call;\n  int32_t qgemm_status = " << symbol
      << "_query(";
  for (const auto &size : sizes)
    out << size.second << ", ";
  out << "qgemm_tensors, NULL);\n"
         "  if (qgemm_status != QGEMM_OK)\n    return qgemm_status;\n";
  for (auto [i, tensor] : llvm::enumerate(tensors))
    out << llvm::formatv("  qgemm_tensors[{0}].data = (void *){1};\n", i,
                         tensor.name);
  out << "  memset(&qgemm_call, 0, sizeof(qgemm_call));\n"
         "  qgemm_call.tensors = qgemm_tensors;\n"
         "  qgemm_call.workspace = qgemm_workspace;\n"
         "  qgemm_call.workspaceBytes = qgemm_workspace_bytes;\n"
         "  qgemm_call.stream = qgemm_stream;\n"
         "  return "
      << symbol << "(&qgemm_call);\n}\n\n";
}

void HeaderPrinter::print() {
  out << "// Written by qgemm-compile " QGEMM_VERSION ".\n\n"
      << llvm::formatv("#ifndef QGEMM_HEADER_{0}\n#define QGEMM_HEADER_{0}\n\n",
                       symbol)
      << kRuntimeHeader << R"(
#include <string.h>

#ifndef QGEMM_MAKE_DENSE
#define QGEMM_MAKE_DENSE
/// Sets the strides from the shape. Absurd sizes wrap, and the call refuses them.
static inline void qgemmMakeDense(QGemmTensor *tensor, int rank) {
  uint64_t stride = 1;
  while (rank-- > 0) {
    tensor->strides[rank] = (int64_t)stride;
    stride *= (uint64_t)tensor->shape[rank];
  }
}
#endif

#ifdef __cplusplus
extern "C" {
#endif

/// The call's tensors are:
)";
  for (auto [i, tensor] : llvm::enumerate(tensors))
    out << "///   " << i << "  " << tensor.name << ": "
        << tensor.parameter->type << '\n';
  out << "int32_t " << symbol << "(QGemmCall *call);\n\n";
  out << llvm::formatv(
      "/// Tries, on the current context's GPU, any of its instructions that "
      "are\n/// not known to work there. If this fails, calls take slower "
      "kernels.\n"
      "int32_t {1}(void);\n"
      "static inline int32_t {0}_self_check(void) {{\n  return {1}();\n}\n\n",
      symbol, getSelfCheckSymbol(symbol));
  printQuery();
  printRun();
  out << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}

void qgemm::printHeader(raw_ostream &stream, const Source &source,
                        StringRef symbol) {
  HeaderPrinter(stream, source, symbol).print();
}
