add_qgemm_component(QGemmDriver
  CompileMain.cpp
  OptMain.cpp
  RunMain.cpp
  Tool.cpp

  DEPENDS QGemmExport QGemmTuning

  USES
  MLIROptLib
  MLIRTransformDialectTransforms
)
