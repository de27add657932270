#include "GlobalMemory.h"

namespace mlir::qgemm::simulator {

static uint64_t getOffset(const Buffer &buffer, uint64_t address) {
  return address - reinterpret_cast<uintptr_t>(buffer.data);
}

static uint8_t *getData(const Buffer &buffer, size_t offset) {
  return static_cast<uint8_t *>(buffer.data) + offset;
}

Buffer *GlobalMemory::find(uint64_t address, size_t bytes, bool isWrite) const {
  for (Buffer &buffer : buffers)
    if (bytes <= buffer.bytes &&
        getOffset(buffer, address) <= buffer.bytes - bytes &&
        (!isWrite || buffer.use != Buffer::Use::Argument))
      return &buffer;
  return nullptr;
}

std::string GlobalMemory::describe(uint64_t address) const {
  const Buffer *nearest = nullptr;
  uint64_t least = uint64_t{1} << 32;
  for (const Buffer &buffer : buffers) {
    uint64_t offset = getOffset(buffer, address);
    uint64_t distance = offset < buffer.bytes
                            ? 0
                            : std::min(offset - buffer.bytes + 1, -offset);
    if (distance < least)
      std::tie(nearest, least) = std::pair(&buffer, distance);
  }
  if (!nearest)
    return ("address 0x" + Twine::utohexstr(address)).str();
  return ("byte " + Twine(static_cast<int64_t>(getOffset(*nearest, address))) +
          " of " + nearest->name + ", which has " + Twine(nearest->bytes) +
          (nearest->use == Buffer::Use::Argument ? " and is read-only" : ""))
      .str();
}

bool GlobalMemory::read(const Buffer &buffer, uint64_t address,
                        MutableArrayRef<uint8_t> into) const {
  size_t offset = getOffset(buffer, address);
  std::copy_n(getData(buffer, offset), into.size(), into.begin());
  if (buffer.use == Buffer::Use::Argument ||
      buffer.isDefined.find_first_unset_in(offset, offset + into.size()) < 0)
    return true;
  for (size_t i = 0; i < into.size(); ++i)
    if (!buffer.isDefined[offset + i])
      into[i] = undefined;
  return false;
}

void GlobalMemory::write(Buffer &buffer, uint64_t address,
                         ArrayRef<uint8_t> data, const Statement *statement) {
  for (size_t done = 0; done < data.size(); done += kMostStoreBytes) {
    Store store{statement, &buffer, getOffset(buffer, address) + done,
                std::min(data.size() - done, kMostStoreBytes)};
    uint8_t *target = getData(buffer, store.offset);
    for (size_t i = 0; i < store.bytes; ++i) {
      store.before[i] = target[i];
      store.after[i] = target[i] = data[done + i];
      store.wasDefined |= buffer.isDefined.test(store.offset + i) << i;
      buffer.isDefined.set(store.offset + i);
    }
    stores.push_back(store);
  }
}

void GlobalMemory::undo() {
  for (const Store &store : llvm::reverse(stores)) {
    for (size_t i = 0; i < store.bytes; ++i) {
      *getData(*store.buffer, store.offset + i) = store.before[i];
      store.buffer->isDefined[store.offset + i] = store.wasDefined >> i & 1;
    }
  }
}

} // namespace mlir::qgemm::simulator
