add_qgemm_component(QGemmSchedule
  Packing.cpp
  Product.cpp
  Schedule.cpp
  SelectForCpu.cpp
  SelectForGpu.cpp
  SelectForLoops.cpp
)
