#include "PackedCodes.h"

#include "qgemm/Dialect/Tile/Transforms/Footprint.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

Value PackedCodes::move(Emitter &b, int64_t from, int64_t to) const {
  int64_t up = to - from - shift;
  return up >= 0 ? b.shl(word, up) : b.shr(word, -up);
}

Value nvidia::permuteBytes(Emitter &b, Value low, Value high,
                           int64_t selector) {
  return emitPureAsm(b, "prmt.b32 $0, $1, $2, " + Twine(selector) + ";",
                     "=r,r,r", b.getI32Type(), {low, high});
}

CodeGatherer::CodeGatherer(Emitter &b, Value codes)
    : b(b), bits(getElementBits(codes.getType())) {
  if (auto read = codes.getDefiningOp<ReadOp>(); read && tryToRead(read))
    return;
  for (Value code :
       getElements(b, b.zext(b.bitcast(codes, b.getIntegerType(bits)),
                             b.getI32Type()))) {
    words.push_back({code, {byteCount, kNone, kNone, kNone}});
    byteOf.push_back(byteCount++);
    shiftOf.push_back(0);
  }
}

bool CodeGatherer::tryToRead(ReadOp read) {
  ViewPosition place = read.getPosition();
  if (!place.view.getScratch())
    return false;
  AddressGenerator addresses(b, place);
  std::optional<Footprint> footprint = Footprint::of(
      addresses, place.view, read.getFragment().getLayout().getPoints(), false);
  if (!footprint)
    return false;
  for (const Footprint::Run &run : footprint->runs) {
    for (int64_t done = 0, bytes = 0; done < run.units; done += bytes) {
      AddressGenerator::Distance start = {run.start[kRow],
                                          run.start[kColumn] + 8 * done};
      for (bytes = Swizzle::kChunkBytes;
           bytes > run.units - done || !addresses.isAligned(start, bytes);)
        bytes /= 2;
      if (bytes < 4 && tryToReadWord(addresses, start, run.firstUnit + done)) {
        bytes = 1;
        continue;
      }
      int64_t perWord = std::min<int64_t>(bytes, 4);
      Value loaded = b.make<LLVM::LoadOp>(
          VectorType::get(bytes / perWord, b.getIntegerType(8 * perWord)),
          addresses.getAddress(start), bytes);
      addWords(loaded, run.firstUnit + done);
    }
  }
  byteCount = std::ssize(footprint->owners);
  byteOf = footprint->unitOf;
  shiftOf = footprint->shiftOf;
  return true;
}

/// A short K step takes a few bytes of each word. Loading the words whole keeps
/// those lined up, and lets the next step use the same loads.
bool CodeGatherer::tryToReadWord(const AddressGenerator &addresses,
                                 Point distance, int64_t byte) {
  for (int64_t place : llvm::seq(4)) {
    Point start = {distance[kRow], distance[kColumn] - 8 * place};
    if (!addresses.isAligned(start, 4))
      continue;
    auto [entry, isNew] = wordAt.try_emplace(start, words.size());
    if (isNew)
      words.push_back(
          {b.make<LLVM::LoadOp>(b.getI32Type(), addresses.getAddress(start), 4),
           {kNone, kNone, kNone, kNone}});
    words[entry->second].bytes[place] = byte;
    return true;
  }
  return false;
}

void CodeGatherer::addWords(Value vector, int64_t firstByte) {
  for (Value piece : getElements(b, vector)) {
    Word word{b.zext(piece, b.getI32Type()), {kNone, kNone, kNone, kNone}};
    for (unsigned i : llvm::seq(getElementBits(piece.getType()) / 8))
      word.bytes[i] = firstByte++;
    words.push_back(word);
  }
}

std::optional<PackedCodes>
CodeGatherer::findLinedUp(ArrayRef<int64_t> elements) {
  int64_t laneBytes = 4 / std::ssize(elements),
          shift = shiftOf[elements.front()];
  int64_t needed = llvm::divideCeilSigned(shift + bits, 8);
  for (const Word &word : words) {
    for (int64_t start = 0; start + needed <= laneBytes; ++start) {
      bool fits = true;
      for (auto [lane, element] : llvm::enumerate(elements))
        for (int64_t i : llvm::seq(needed))
          fits &=
              word.bytes[lane * laneBytes + start + i] == byteOf[element] + i;
      if (fits)
        return PackedCodes{word.value, 8 * start + shift};
    }
  }
  return std::nullopt;
}

/// A register with those bytes.
Value CodeGatherer::collect(Bytes bytes) {
  SmallVector<Value, 4> sources;
  int64_t selector = 0;
  for (auto [i, byte] : llvm::enumerate(bytes)) {
    if (byte == kNone)
      continue;
    const Word &word = *llvm::find_if(words, [&](const Word &each) {
      return llvm::is_contained(each.bytes, byte);
    });
    if (!llvm::is_contained(sources, word.value))
      sources.push_back(word.value);
    int64_t source = llvm::find(sources, word.value) - sources.begin();
    selector |=
        (4 * source + (llvm::find(word.bytes, byte) - word.bytes.begin()))
        << 4 * i;
  }
  if (sources.size() <= 2)
    return permuteBytes(b, sources.front(), sources.back(), selector);
  Value low = collect({bytes[0], bytes[1], kNone, kNone});
  return permuteBytes(b, low, collect({bytes[2], bytes[3], kNone, kNone}),
                      0x5410);
}

PackedCodes CodeGatherer::gather(ArrayRef<int64_t> elements) {
  int64_t laneBytes = 4 / std::ssize(elements),
          shift = shiftOf[elements.front()];
  bool areAlike = llvm::all_of(
      elements, [&](int64_t each) { return shiftOf[each] == shift; });
  if (areAlike && shift + bits <= 8 * laneBytes) {
    if (std::optional<PackedCodes> found = findLinedUp(elements))
      return *found;
    // A lane's second byte costs nothing, and may serve the next codes.
    Bytes bytes;
    for (int64_t i : llvm::seq<int64_t>(4)) {
      int64_t byte = byteOf[elements[i / laneBytes]] + i % laneBytes;
      bool isWanted = i % laneBytes == 0 ||
                      (i % laneBytes == 1 && 8 % bits != 0 && byte < byteCount);
      bytes[i] = isWanted ? byte : kNone;
    }
    words.push_back({collect(bytes), bytes});
    return {words.back().value, shift};
  }

  // Every other code in lanes that are twice as wide, and then both together.
  // Where they keep the first one's place in its byte, the other codes of those
  // bytes get the same instructions.
  int64_t common = shift + bits <= 8 ? shift : 0;
  std::array<Value, 2> halves;
  for (size_t half : {0, 1}) {
    SmallVector<int64_t, 2> own;
    for (size_t i = half; i < elements.size(); i += 2)
      own.push_back(elements[i]);
    halves[half] = gather(own).move(b, 0, common);
  }
  return {
      permuteBytes(b, halves[0], halves[1], laneBytes == 2 ? 0x5410 : 0x6240),
      common};
}
