#include "SafeTensors.h"

#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
namespace json = llvm::json;

static constexpr size_t kLengthBytes = 8;
static constexpr StringLiteral kMetadataKey = "__metadata__";

static constexpr std::pair<StringLiteral, unsigned> kDtypes[] = {
    {"F4", 4},          {"F6_E2M3", 6},     {"F6_E3M2", 6}, {"BOOL", 8},
    {"U8", 8},          {"I8", 8},          {"F8_E4M3", 8}, {"F8_E5M2", 8},
    {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8}, {"U16", 16},
    {"I16", 16},        {"F16", 16},        {"BF16", 16},   {"U32", 32},
    {"I32", 32},        {"F32", 32},        {"U64", 64},    {"I64", 64},
    {"F64", 64},        {"C64", 64}};

StringRef run::getDtype(Type type) {
  for (auto [name, bits] : kDtypes)
    if (name.starts_with("I") && type.isInteger(bits))
      return name;
  auto is = [](StringRef name) { return [=](Type) { return name; }; };
  return llvm::TypeSwitch<Type, StringRef>(type)
      .Case<Float64Type>(is("F64"))
      .Case<Float32Type>(is("F32"))
      .Case<Float16Type>(is("F16"))
      .Case<BFloat16Type>(is("BF16"))
      .Case<Float8E4M3FNType>(is("F8_E4M3"))
      .Case<Float8E5M2Type>(is("F8_E5M2"))
      .Case<Float8E4M3FNUZType>(is("F8_E4M3FNUZ"))
      .Case<Float8E5M2FNUZType>(is("F8_E5M2FNUZ"))
      .Case<Float8E8M0FNUType>(is("F8_E8M0"))
      .Case<Float6E2M3FNType>(is("F6_E2M3"))
      .Case<Float6E3M2FNType>(is("F6_E3M2"))
      .Case<Float4E2M1FNType>(is("F4"))
      .Default(is(""));
}

StringRef run::getDtype(const Parameter &parameter) {
  Type type = parameter.type.getElementType();
  for (auto [name, bits] : kDtypes)
    if (parameter.isUnsigned && name.starts_with("U") && type.isInteger(bits))
      return name;
  return getDtype(type);
}

static Expected<Shape> readCounts(const json::Object &entry, StringRef key) {
  const json::Array *array = entry.getArray(key);
  if (!array)
    return fail("it has no list '{0}'", key);
  if (array->size() > kMaxStoredRank)
    return fail("its '{0}' has {1} numbers, but the limit is {2}", key,
                array->size(), kMaxStoredRank);
  Shape counts;
  for (const json::Value &item : *array) {
    // `getAsInteger` would overflow on the float 2^63.
    counts.push_back(static_cast<int64_t>(item.getAsUINT64().value_or(-1)));
    if (counts.back() < 0)
      return fail("its '{0}' holds {1}, which is not a count", key, item);
  }
  return counts;
}

static Expected<StoredTensor> readEntry(const json::Value &value,
                                        StringRef data) {
  const json::Object *entry = value.getAsObject();
  if (!entry)
    return fail("its entry is not an object");
  StringRef name = entry->getString("dtype").value_or("");
  const auto *dtype = llvm::find_if(
      kDtypes, [&](const auto &known) { return known.first == name; });
  if (dtype == std::end(kDtypes))
    return fail("its dtype '{0}' is unknown", name);

  StoredTensor tensor{dtype->first, dtype->second};
  Shape range;
  if (Error error = readCounts(*entry, "shape").moveInto(tensor.shape))
    return error;
  if (Error error = readCounts(*entry, "data_offsets").moveInto(range))
    return error;
  if (range.size() != 2 || range[0] > range[1])
    return fail("its data_offsets are {0}, but must be a start and an end",
                spell(range));
  if (range[1] > std::ssize(data))
    return fail("it ends at byte {0} of the data, but there are only {1}; the "
                "file may be truncated",
                range[1], data.size());
  tensor.bytes = data.slice(range[0], range[1]);

  uint64_t bits = tensor.elementBits;
  for (int64_t size : tensor.shape)
    bits = llvm::SaturatingMultiply<uint64_t>(bits, size);
  if (bits != tensor.bytes.size() * 8)
    return fail("it has {0} bytes, which is wrong for {1} of shape {2}",
                tensor.bytes.size(), tensor.dtype, spell(tensor.shape));
  return tensor;
}

static Error checkCoverage(const TensorFile &file, StringRef data) {
  SmallVector<std::tuple<size_t, size_t, StringRef>> ranges;
  for (const auto &[name, tensor] : file.tensors)
    ranges.emplace_back(tensor.bytes.begin() - data.begin(),
                        tensor.bytes.size(), name);
  llvm::sort(ranges);
  size_t covered = 0;
  for (auto [first, size, name] : ranges) {
    if (first != covered)
      return fail("tensor '{0}' starts at byte {1} of the data, but must start "
                  "at {2}, with no gap or overlap",
                  name, first, covered);
    covered += size;
  }
  if (covered != data.size())
    return fail("its tensors take {0} bytes, but it has {1} bytes of data",
                covered, data.size());
  return Error::success();
}

/// The format's own library takes null too.
static bool isMetadata(const json::Value &value) {
  const json::Object *object = value.getAsObject();
  return object ? llvm::all_of(*object,
                               [](const auto &member) {
                                 return member.second.getAsString().has_value();
                               })
                : value.getAsNull().has_value();
}

static Error readHeader(TensorFile &file) {
  StringRef bytes = file.mapping->getBuffer();
  if (bytes.size() < kLengthBytes)
    return fail("it has only {0} bytes", bytes.size());
  uint64_t length = llvm::support::endian::read64le(bytes.data());
  bytes = bytes.drop_front(kLengthBytes);
  if (length > bytes.size())
    return fail("its header claims {0} bytes, but can have at most {1}", length,
                bytes.size());
  if (length > kMaxHeaderBytes)
    return fail("its header has {0} bytes, but the limit is {1} MiB", length,
                kMaxHeaderBytes / kMiB);
  StringRef text = bytes.take_front(length), data = bytes.drop_front(length);
  Expected<json::Value> header = parseJson(text);
  if (!header)
    return fail("its header {0}", toString(header.takeError()));
  if (!header->getAsObject())
    return fail("its header is not a JSON object");

  for (const auto *entry : json::sortedElements(*header->getAsObject())) {
    StringRef name = entry->first;
    if (name == kMetadataKey) {
      if (!isMetadata(entry->second))
        return fail("its {0} must be an object of strings", kMetadataKey);
      continue;
    }
    Expected<StoredTensor> tensor = readEntry(entry->second, data);
    if (!tensor)
      return fail("tensor '{0}': {1}", name, toString(tensor.takeError()));
    tensor->name = name;
    file.tensors.emplace(name, std::move(*tensor));
  }
  return checkCoverage(file, data);
}

Expected<TensorFile> TensorFile::open(StringRef path) {
  // A device such as /dev/zero would be read without end.
  if (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path))
    return fail("cannot read '{0}': it is not a regular file", path);
  auto mapping = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                             /*RequiresNullTerminator=*/false);
  if (!mapping)
    return fail("cannot read '{0}': {1}", path, mapping.getError().message());
  return parse(std::move(*mapping));
}

Expected<TensorFile>
TensorFile::parse(std::unique_ptr<llvm::MemoryBuffer> mapping) {
  TensorFile file{mapping->getBufferIdentifier().str(), std::move(mapping)};
  if (Error error = readHeader(file))
    return fail("'{0}' is not a valid safetensors file: {1}", file.path,
                toString(std::move(error)));
  return file;
}

StoredTensor run::toStored(const Parameter &parameter, ArrayRef<int64_t> shape,
                           const void *data) {
  unsigned bits = parameter.type.getElementTypeBitWidth();
  return {getDtype(parameter), bits, Shape(shape),
          StringRef(static_cast<const char *>(data),
                    ShapedType::getNumElements(shape) * bits / 8),
          parameter.name};
}

static Error writeTensorFile(StringRef path, ArrayRef<StoredTensor> tensors) {
  if (path.empty())
    return Error::success();
  // With the widest first, every tensor is aligned without a gap before it.
  auto order = llvm::to_vector(llvm::make_pointer_range(tensors));
  llvm::sort(order, [](const StoredTensor *a, const StoredTensor *b) {
    return std::pair(b->elementBits, a) < std::pair(a->elementBits, b);
  });
  json::Object entries;
  int64_t end = 0;
  for (const StoredTensor *tensor : order) {
    if (!json::isUTF8(tensor->name) || tensor->name == kMetadataKey)
      return fail("a safetensors file cannot hold a tensor named '{0}'",
                  tensor->name);
    int64_t first = std::exchange(end, end + std::ssize(tensor->bytes));
    entries[tensor->name] = json::Object{{"dtype", tensor->dtype},
                                         {"shape", json::Array(tensor->shape)},
                                         {"data_offsets", {first, end}}};
  }
  std::string header = llvm::formatv("{0}", json::Value(std::move(entries)));
  header.resize(llvm::alignTo(header.size(), kLengthBytes), ' ');
  return writeOutput(path, [&](raw_ostream &stream) {
    llvm::support::endian::write<uint64_t>(stream, header.size(),
                                           llvm::endianness::little);
    stream << header;
    for (const StoredTensor *tensor : order)
      stream << tensor->bytes;
  });
}

Error run::saveTensors(StringRef argumentsPath, StringRef resultsPath,
                       ArrayRef<StoredTensor> tensors, size_t arguments) {
  if (Error error =
          writeTensorFile(argumentsPath, tensors.take_front(arguments)))
    return error;
  return writeTensorFile(resultsPath, tensors.drop_front(arguments));
}
