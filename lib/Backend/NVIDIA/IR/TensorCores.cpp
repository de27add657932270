#include "TensorCores.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

InstructionInfo nvidia::describeTensorCore(int64_t columns, Type lhs, Type rhs,
                                           Type sum, int64_t bits) {
  Builder b(lhs.getContext());
  // A warp gets 16 rows, as 8x8 pieces of which each lane holds two neighbours.
  Layout accumulators{
      {{kColumn, 8, columns / 8}, {kRow, 8, 2}, {kColumn, 1, 2}}};
  if (columns == 8)
    accumulators.digits.erase(accumulators.digits.begin());

  int64_t perWord = 32 / bits;
  Layout lanes{{{kRow, 1, 8}, {kColumn, perWord, 4}}};
  Digit halves{kColumn, 4 * perWord, 2}, word{kColumn, 1, perWord};
  return {.shape = {kWarpRows, columns},
          .k = 8 * perWord,
          .lhsElement = lhs,
          .rhsElement = rhs,
          .accumulatorElement = sum.isF16() ? b.getF32Type() : sum,
          .lhs = {lanes, {{halves, {kRow, 8, 2}, word}}},
          .rhs = {lanes, {{halves, word}}},
          .result = {{{{kRow, 1, 8}, {kColumn, 2, 4}}}, accumulators},
          .registers = sum.isF16() ? VectorType::get(accumulators.size() / 2,
                                                     b.getI32Type())
                                   : VectorType::get(accumulators.size(), sum)};
}

LogicalResult
nvidia::verifyTensorCore(function_ref<InFlightDiagnostic()> emitError, Type lhs,
                         Type rhs, Type accumulator) {
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool isFloat = (isFp8(lhs) && isFp8(rhs)) ||
                 (lhs == rhs && isa<Float16Type, BFloat16Type>(lhs));
  bool isInteger = lhs == rhs && lhs.isSignlessInteger(8);
  if ((isFloat && accumulator.isF32()) ||
      (isFloat && lhs.isF16() && accumulator.isF16()) ||
      (isInteger && accumulator.isSignlessInteger(32)))
    return success();
  return emitError() << "no tensor core multiplies " << lhs << " by " << rhs
                     << " into " << accumulator;
}

LogicalResult
nvidia::verifyBlockScale(function_ref<InFlightDiagnostic()> emitError,
                         StringRef name, Type lhs, Type rhs, int64_t block) {
  auto isMx = llvm::IsaPred<Float4E2M1FNType, Float6E2M3FNType,
                            Float6E3M2FNType, Float8E4M3FNType, Float8E5M2Type>;
  if (isMx(lhs) && isMx(rhs) &&
      (block == 32 || (block == 16 && areBothFp4(lhs, rhs))))
    return success();
  return emitError() << name
                     << " needs MX elements in blocks of 32, or FP4 in blocks "
                        "of 16";
}

std::string nvidia::spellBlockScale(Type lhs, Type rhs, int64_t block) {
  if (!areBothFp4(lhs, rhs))
    return "mxf8f6f4.block_scale.scale_vec::1X";
  return block == 16 ? "mxf4nvf4.block_scale.scale_vec::4X"
                     : "mxf4.block_scale.scale_vec::2X";
}

Value nvidia::replaceNegativeScales(Emitter &b, Value words) {
  Value isNegative = b.bitAnd(b.shr(words, 7), 0x01010101);
  return b.bitAnd(b.bitOr(words, b.mul(isNegative, 0x7F)), 0x7F7F7F7F);
}

Value nvidia::pin(Emitter &b, Value registers) {
  SmallVector<Value> elements = getElements(b, registers);
  for (Value &element : elements)
    element = emitAsm(b, "", element.getType().isF32() ? "=f,0" : "=r,0",
                      element.getType(), element);
  return fromElements(b, elements);
}

StringRef nvidia::spellForPtx(Type element) {
  return llvm::TypeSwitch<Type, StringRef>(element)
      .Case([](Float4E2M1FNType) { return ".e2m1"; })
      .Case([](Float6E2M3FNType) { return ".e2m3"; })
      .Case([](Float6E3M2FNType) { return ".e3m2"; })
      .Case([](Float8E4M3FNType) { return ".e4m3"; })
      .Case([](Float8E5M2Type) { return ".e5m2"; })
      .Case([](BFloat16Type) { return ".bf16"; })
      .Case([](Float16Type) { return ".f16"; })
      .Case([](Float32Type) { return ".f32"; })
      .Default(StringRef(element.isInteger(8) ? ".s8" : ".s32"));
}

SmallVector<Value> nvidia::getRegisters(Emitter &b, Value fragment) {
  Value bits =
      b.bitcast(fragment, b.getIntegerType(getElementBits(fragment.getType())));
  return getElements(b, b.reinterpret(bits, b.getI32Type()));
}

static std::string getConstraint(Type type) {
  if (type.isF32())
    return "f";
  return type.isInteger(64) ? "l" : "r";
}

Assembly::Assembly(Emitter &b, const Twine &opcode, Value accumulators)
    : b(b), result(accumulators.getType()) {
  SmallVector<std::string> names;
  for (auto [i, type] :
       llvm::enumerate(cast<LLVM::LLVMStructType>(result).getBody())) {
    names.push_back("$" + std::to_string(i));
    constraints.push_back("=" + getConstraint(type));
    inputs.push_back(
        b.make<LLVM::ExtractValueOp>(accumulators, static_cast<int64_t>(i)));
  }
  for (size_t i = 0; i < names.size(); ++i)
    constraints.push_back(std::to_string(i));
  text = (opcode + " {" + llvm::join(names, ", ") + "}").str();
}

std::string Assembly::name(Value value) {
  inputs.push_back(value);
  constraints.push_back(getConstraint(value.getType()));
  return "$" + std::to_string(constraints.size() - 1);
}

Assembly &Assembly::add(ArrayRef<Value> registers) {
  auto names =
      llvm::map_to_vector(registers, [&](Value value) { return name(value); });
  return addText("{" + llvm::join(names, ", ") + "}");
}

Assembly &Assembly::addScalar(Value value) { return addText(name(value)); }

Assembly &Assembly::addText(const Twine &operands) {
  text += (", " + operands).str();
  return *this;
}

Value Assembly::emit(StringRef prologue) {
  return emitAsm(b,
                 prologue.empty()
                     ? text + ";"
                     : "{\n" + prologue.str() + "\n" + text + ";\n}",
                 llvm::join(constraints, ","), result, inputs);
}
