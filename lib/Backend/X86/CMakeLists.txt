add_qgemm_backend(X86
  Backend.cpp
  DecodeByLookup.cpp
  Dialect.cpp
  FuseSubBlockScales.cpp
  Instructions.cpp
  PackBytes.cpp
  WidenFromMemory.cpp

  DIALECT Dialect.td PASSES Passes.td LLVM_TARGET X86

  DEPENDS QGemmGeneric
)
