add_qgemm_component(QGemmExecution
  DeviceMemory.cpp
  Placement.cpp
  Program.cpp
  Report.cpp
  Source.cpp

  USES
  MLIRParser
)
