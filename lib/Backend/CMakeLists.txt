# Targets are listed in this order, and `cpu` is the last one that the host can run.
add_subdirectory(Generic)
if(QGEMM_ENABLE_X86)
  add_subdirectory(X86)
endif()
if(QGEMM_ENABLE_NVIDIA)
  add_subdirectory(NVIDIA)
endif()
