add_qgemm_component(QGemmLayout
  Layout.cpp

  DEPENDS QGemmSupport

  USES
  LLVMSupport
)
