# LLVM's code generators for this host and for each back end.
get_property(targets GLOBAL PROPERTY QGEMM_LLVM_TARGETS)
set(code_generators LLVM${LLVM_NATIVE_ARCH}AsmParser LLVM${LLVM_NATIVE_ARCH}CodeGen)
set(text "")
foreach(target IN LISTS targets)
  list(APPEND code_generators LLVM${target}CodeGen)
  string(APPEND text "QGEMM_LLVM_TARGET(${target})\n")
  if(TARGET LLVM${target}AsmParser)
    list(APPEND code_generators LLVM${target}AsmParser)
    string(APPEND text "QGEMM_LLVM_ASM_PARSER(${target})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/qgemm/Target/LLVMTargets.def CONTENT "${text}")

add_qgemm_component(QGemmCompile
  CodeGen.cpp
  DiskCache.cpp
  FatalErrors.cpp
  Lowering.cpp
  Machine.cpp
  Report.cpp
  Source.cpp
  TuningFile.cpp

  DEPENDS QGemmPipelines QGemmWholeProgram

  USES
  ${code_generators}
  LLVMPasses
  MLIRBuiltinToLLVMIRTranslation
  MLIRLLVMToLLVMIRTranslation
  MLIRParser
)
