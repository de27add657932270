add_qgemm_backend(Arm
  Backend.cpp
  DecodeByLookup.cpp
  Dialect.cpp
  Instructions.cpp

  DIALECT Dialect.td PASSES Passes.td LLVM_TARGET AArch64

  DEPENDS QGemmGeneric
)
