#include "Decoder.h"

namespace mlir::qgemm::simulator {

Decoder::Decoder(const Statement &statement, StringRef modifiers)
    : operands(statement.operands) {
  modifiers.split(this->modifiers, '.', -1, /*KeepEmpty=*/false);
}

bool Decoder::take(StringRef modifier) {
  auto *found = llvm::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

int Decoder::takeAny(std::initializer_list<StringRef> choices) {
  for (const StringRef &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return -1;
}

int Decoder::needAny(std::initializer_list<StringRef> choices) {
  int index = takeAny(choices);
  require(index >= 0);
  return std::max(index, 0);
}

void Decoder::need(std::initializer_list<StringRef> wanted) {
  for (StringRef modifier : wanted)
    require(take(modifier));
}

void Decoder::ignore(std::initializer_list<StringRef> ignored) {
  for (StringRef modifier : ignored)
    take(modifier);
}

unsigned Decoder::takeNumber(StringRef before, StringRef after) {
  uint16_t number = 0;
  for (StringRef modifier : modifiers)
    if (StringRef digits = modifier; digits.consume_front(before) &&
                                     digits.consume_back(after) &&
                                     !digits.getAsInteger(10, number))
      return take(modifier) ? number : 0;
  return 0;
}

std::array<unsigned, 3> Decoder::needShape() {
  std::array<unsigned, 3> shape = {};
  for (StringRef modifier : modifiers)
    if (StringRef rest = modifier;
        rest.consume_front("m") && !rest.consumeInteger(10, shape[0]) &&
        rest.consume_front("n") && !rest.consumeInteger(10, shape[1]) &&
        rest.consume_front("k") && !rest.getAsInteger(10, shape[2]) &&
        take(modifier))
      return shape;
  require(false);
  return {};
}

Type Decoder::needType() {
  for (StringRef modifier : modifiers)
    if (std::optional<Type> type = Type::find(modifier); type && take(modifier))
      return *type;
  require(false);
  return {};
}

Space Decoder::takeSpace() {
  if (takeAny({"shared", "shared::cta"}) >= 0)
    return Space::Shared;
  constexpr Space kSpaces[] = {Space::Generic, Space::Global, Space::Cluster,
                               Space::Local, Space::Param};
  return kSpaces[1 + takeAny({"global", "shared::cluster", "local", "param"})];
}

const Operand &Decoder::next(Operand::Kind kind) {
  static const Operand missing = {.registers = {kSink}, .number = 0};
  require(isNext(kind));
  return isNext(kind) ? operands.consume_front() : missing;
}

Register Decoder::needValue() {
  return next(Operand::Kind::Value).registers.front();
}

int64_t Decoder::needConstant() {
  std::optional<int64_t> number = next(Operand::Kind::Value).number;
  require(number.has_value());
  return number.value_or(0);
}

ArrayRef<Register> Decoder::needVector(size_t count) {
  ArrayRef<Register> registers =
      next(isNext(Operand::Kind::Value) ? Operand::Kind::Value
                                        : Operand::Kind::Vector)
          .registers;
  require(count == 0 || registers.size() == count);
  return registers;
}

Address Decoder::needAddress(size_t coordinates) {
  const Operand &operand = next(Operand::Kind::Address);
  require(operand.registers.size() == 1 + coordinates);
  return {operand.registers.front(), *operand.number,
          ArrayRef(operand.registers).drop_front()};
}

void Decoder::ignoreCachePolicy() {
  if (!take("L2::cache_hint"))
    return;
  require(hasOperand());
  operands = operands.drop_back(hasOperand());
}

void Decoder::needWholeWarp() {
  need({"sync", "aligned"});
  converge();
}

static std::optional<Instruction> decode(const Statement &statement) {
  for (auto getOpcodes :
       {getIntegerOpcodes, getMoveOpcodes, getFloatOpcodes, getMmaSyncOpcodes,
        getControlOpcodes, getAtomicOpcodes, getBarrierOpcodes,
        getMBarrierOpcodes, getAsyncCopyOpcodes, getBulkCopyOpcodes,
        getWgmmaOpcodes, getTcgen05Opcodes, getTcgen05MmaOpcodes}) {
    for (const Opcode &opcode : getOpcodes()) {
      StringRef rest = statement.opcode;
      if (!rest.consume_front(opcode.name) ||
          !(rest.empty() || rest.starts_with(".")))
        continue;
      Decoder decoder(statement, rest);
      decoder.instruction.action = opcode.decode(decoder);
      if (decoder.isComplete())
        return std::move(decoder.instruction);
    }
  }
  return std::nullopt;
}

llvm::Expected<Kernel> Kernel::load(StringRef ptx, StringRef name) {
  auto code = std::make_shared<Code>(ptx.str());
  if (llvm::Error error =
          Function::parse(code->ptx, name).moveInto(code->function))
    return error;
  for (StringRef special :
       llvm::make_first_range(code->function.specialRegisters))
    if (!readSpecialRegister(special, {.clusterSize = 1}))
      return llvm::createStringError(
          name + ": the simulator does not know the register " + special);
  for (const Statement &statement : code->function.statements) {
    std::optional<Instruction> instruction = decode(statement);
    if (!instruction)
      return llvm::createStringError(
          name + ", line " + Twine(statement.line) +
          ": the simulator does not know this instruction: " +
          quote(statement));
    code->usesWgmma |= instruction->kind == Instruction::Kind::Wgmma;
    code->instructions.push_back(std::move(*instruction));
  }
  Kernel kernel;
  kernel.code = std::move(code);
  return kernel;
}

} // namespace mlir::qgemm::simulator
