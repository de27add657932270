#include "Inputs.h"

#include "Role.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"
#include "qgemm/Support/Scalars.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Alignment.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

Expected<Inputs> Inputs::open(ArrayRef<std::string> paths) {
  Inputs inputs;
  for (const std::string &path : paths)
    if (Error error =
            TensorFile::open(path).moveInto(inputs.files.emplace_back()))
      return error;
  return inputs;
}

Expected<const StoredTensor *> Inputs::find(const std::string &name) const {
  const TensorFile *holder = nullptr;
  for (const TensorFile &file : files) {
    if (!file.tensors.contains(name))
      continue;
    if (holder)
      return fail("both '{0}' and '{1}' hold a tensor '{2}'", holder->path,
                  file.path, name);
    holder = &file;
  }
  return holder ? &holder->tensors.at(name) : nullptr;
}

/// Checkpoints keep packed codes in 32-bit words, or with an axis for the bytes
/// of a block. To an argument that is unpacked, both are rows of bytes.
static StoredTensor flattenToBytes(StoredTensor tensor, Value value) {
  auto type = cast<ShapedType>(value.getType());
  if (tensor.shape.size() < 2 || !type.getElementType().isInteger(8) ||
      llvm::none_of(getUses(value), [](OpOperand *use) {
        return isa<UnpackOp>(use->getOwner());
      }))
    return tensor;
  // An empty tensor may claim any size along its other axes.
  auto widen = [&](int64_t factor) {
    tensor.shape.back() = std::min(tensor.shape.back(), kMaxSize + 1) *
                          std::min(factor, kMaxSize + 1);
  };
  if (tensor.dtype == "I32" || tensor.dtype == "U32") {
    widen(sizeof(int32_t));
    tensor.dtype = "U8";
    tensor.elementBits = 8;
  }
  if (tensor.dtype == "U8" && std::ssize(tensor.shape) == type.getRank() + 1)
    widen(tensor.shape.pop_back_val());
  return tensor;
}

static bool acceptsDtype(Value value, StringRef dtype) {
  Type type = cast<ShapedType>(value.getType()).getElementType();
  if (dtype == getDtype(type) ||
      (dtype == "U8" && type.getIntOrFloatBitWidth() == 8))
    return true;
  // Bytes may be stored as the elements that they are unpacked to.
  return llvm::any_of(getUses(value), [&](OpOperand *use) {
    auto unpack = dyn_cast<UnpackOp>(use->getOwner());
    return unpack && unpack.getStorageLayout().packing.isDense() &&
           dtype == getDtype(unpack.getType().getElementType());
  });
}

/// The one shape of a matrix that suits both the tensor and the type.
static Expected<Extents> fitShape(const StoredTensor &tensor, ShapedType type) {
  Shape shape = tensor.shape;
  if (type.getRank() == 3 ? shape.size() != 3 : shape.size() > 2)
    return fail("its rank must be {0}",
                type.getRank() == 3 ? "3" : "at most 2");
  if (tensor.elementBits < 8 && !shape.empty()) {
    if (shape.back() % 8 * tensor.elementBits % 8 != 0)
      return fail("its rows do not end on a byte");
    shape.back() = (shape.back() / 8 * tensor.elementBits) +
                   (shape.back() % 8 * tensor.elementBits / 8);
  }
  SmallVector<Extents, 2> choices = {reference::toExtents(shape)};
  if (shape.size() == 1 && shape.front() != 1)
    choices.push_back({shape.front(), 1, 1});
  Extents wanted = reference::toExtents(type.getShape());
  llvm::erase_if(choices, [&](Extents choice) {
    return failed(verifyCompatibleShape(choice, wanted));
  });
  if (choices.empty())
    return fail("the shapes differ");
  if (choices.size() > 1)
    return fail("it could be a row or a column");
  if (*llvm::max_element(choices.front()) > kMaxSize)
    return fail("a size must be at most 2^30");
  return choices.front();
}

static Expected<Matrix> toMatrix(const StoredTensor &tensor,
                                 const Parameter &parameter, Value value) {
  if (!acceptsDtype(value, tensor.dtype))
    return fail("its dtype must be {0}",
                getDtype(parameter.type.getElementType()));
  Expected<Extents> shape = fitShape(tensor, parameter.type);
  if (!shape)
    return shape.takeError();
  int64_t rank = parameter.type.getRank();
  Element element = getElement(parameter);
  char *data = const_cast<char *>(tensor.bytes.data());
  Matrix mapped =
      Matrix::view(element, reference::describeDense(data, *shape, rank), rank);
  if (llvm::isAddrAligned(llvm::Align(element.getBytes()), data))
    return mapped;
  Expected<Matrix> copy = allocate(parameter, *shape);
  if (copy)
    copy->copyFrom(mapped);
  return copy;
}

/// The tensor's name for each parameter that is bound.
static Expected<std::map<std::string, std::string>>
parseBindings(ArrayRef<std::string> bindings, ArrayRef<Parameter> parameters) {
  auto names = llvm::map_to_vector(
      parameters, [](const Parameter &parameter) { return parameter.name; });
  std::map<std::string, std::string> bound;
  for (StringRef binding : bindings) {
    auto [argument, tensor] = binding.split('=');
    if (tensor.empty())
      return fail("--bind is '{0}', but must be ARG=TENSOR", binding);
    if (!llvm::is_contained(names, argument))
      return fail("--bind names '{0}', but the arguments are {1}", argument,
                  llvm::join(names, ", "));
    if (!bound.emplace(argument, tensor).second)
      return fail("--bind names '{0}' twice", argument);
  }
  return bound;
}

Expected<SmallVector<const StoredTensor *>>
Inputs::findAll(ArrayRef<Parameter> parameters,
                ArrayRef<std::string> bindings) const {
  std::map<std::string, std::string> bound;
  if (Error error = parseBindings(bindings, parameters).moveInto(bound))
    return error;
  SmallVector<const StoredTensor *> tensors;
  for (const Parameter &parameter : parameters) {
    bool isBound = bound.contains(parameter.name);
    const std::string &name = isBound ? bound[parameter.name] : parameter.name;
    if (Error error = find(name).moveInto(tensors.emplace_back()))
      return error;
    if (!tensors.back() && isBound)
      return fail("no --input file holds the tensor '{0}' for '{1}'", name,
                  parameter.name);
  }
  return tensors;
}

static Error describeMisfit(const StoredTensor &tensor,
                            const Parameter &parameter, StringRef reason) {
  return fail(
      "the tensor '{0}' is {1} {2}, and does not fit '{3}', which is {4}: {5}",
      tensor.name, tensor.dtype, spell(tensor.shape), parameter.name,
      parameter.type, reason);
}

Expected<SmallVector<std::optional<Matrix>>>
Inputs::read(ArrayRef<Parameter> parameters, ValueRange values,
             ArrayRef<std::string> bindings) const {
  SmallVector<const StoredTensor *> tensors;
  if (Error error = findAll(parameters, bindings).moveInto(tensors))
    return error;
  SmallVector<std::optional<Matrix>> matrices;
  for (auto [parameter, value, tensor] :
       llvm::zip_equal(parameters, values, tensors)) {
    std::optional<Matrix> &matrix = matrices.emplace_back();
    if (!tensor)
      continue;
    if (Error error = toMatrix(flattenToBytes(*tensor, value), parameter, value)
                          .moveInto(matrix))
      return describeMisfit(*tensor, parameter, toString(std::move(error)));
  }
  return matrices;
}

Error run::checkFit(const StoredTensor &tensor, const Parameter &parameter) {
  Type element = parameter.type.getElementType();
  unsigned bits = std::max(getScalarBits(element), 8U);
  // Integers have no sign in the IR.
  bool holdsIntegers = tensor.dtype == "BOOL" || tensor.dtype[0] == 'I' ||
                       tensor.dtype[0] == 'U';
  bool takesIntegers = element.isInteger() || getScalarBits(element) < 8;
  if (tensor.elementBits != bits ||
      !(takesIntegers
            ? holdsIntegers
            : tensor.dtype == getDtype(element) || tensor.dtype == "U8"))
    return describeMisfit(
        tensor, parameter,
        ("its dtype must be " +
         (getScalarBits(element) < 8 ? "U8" : getDtype(parameter)))
            .str());
  if (failed(verifyCompatibleShape(tensor.shape, parameter.type.getShape())))
    return describeMisfit(tensor, parameter, "the shapes differ");
  if (llvm::any_of(tensor.shape, [](int64_t size) { return size > kMaxSize; }))
    return describeMisfit(tensor, parameter, "a size must be at most 2^30");
  return Error::success();
}
