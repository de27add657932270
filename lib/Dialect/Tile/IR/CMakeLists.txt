add_qgemm_component(QGemmTileDialect
  CpuInstructions.cpp
  Dialect.cpp
  GpuInstructions.cpp
  Ops.cpp

  USES
  MLIRNVVMDialect
)
