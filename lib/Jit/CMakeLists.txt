add_qgemm_component(QGemmJit
  Binary.cpp
  Device.cpp
  GraphTimer.cpp
  LoadedCode.cpp
  Program.cpp
  SelfCheck.cpp
  SimulatedGpu.cpp
  TargetSelection.cpp
  WholeCode.cpp

  DEPENDS QGemmCompile QGemmReference QGemmSimulator

  USES
  LLVMOrcJIT
)
