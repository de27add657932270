add_qgemm_component(QGemmTileDialect
  Dialect.cpp
  Ops.cpp
  TargetInfo.cpp
  VerifyHostOps.cpp
  VerifyTileOps.cpp

  DEPENDS QGemmSchedule

  USES
  LLVMTargetParser
)
