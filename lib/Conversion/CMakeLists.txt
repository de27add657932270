add_qgemm_component(QGemmConversion
  ConvertToLLVM.cpp
  Host.cpp
  LowerCalls.cpp
  OutlineLaunches.cpp
  OutlineTasks.cpp

  USES
  MLIRArithToLLVM
  MLIRArithTransforms
  MLIRControlFlowToLLVM
  MLIRFuncToLLVM
  MLIRMathToLLVM
  MLIRUBToLLVM
  MLIRVectorToLLVM
)
