add_qgemm_component(QGemmExport
  Emit.cpp
  Header.cpp
  Object.cpp
  SharedLibrary.cpp
  Symbols.cpp

  DEPENDS QGemmJit
)
