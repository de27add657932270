# What `cmake --install` writes: the public headers, the libraries, the tools and the package.

include(CMakePackageConfigHelpers)

# The tools look for their library in ../lib, whatever the platform's custom.
install(TARGETS QGemm QGemmRuntimeStatic QGemmRuntimeShared qgemm-compile qgemm-opt qgemm-run
  EXPORT QGemmTargets ARCHIVE DESTINATION lib LIBRARY DESTINATION lib)
install(TARGETS QGemmMLIR QGemmPlugin
  EXPORT QGemmMLIRTargets ARCHIVE DESTINATION lib LIBRARY DESTINATION lib)

install(DIRECTORY include/qgemm-c DESTINATION include)
install(DIRECTORY include/qgemm/Dialect/QGemm ${PROJECT_BINARY_DIR}/include/qgemm/Dialect/QGemm
  DESTINATION include/qgemm/Dialect
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN Syntax.h EXCLUDE)
foreach(header Dialect/Tile/IR/TargetInfo.h Layout/Layout.h Pipelines/Pipelines.h
    Runtime/Runtime.h Target/Target.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES include/qgemm/${header} DESTINATION include/qgemm/${folder})
endforeach()

set(package lib/cmake/QGemm)
foreach(targets QGemmTargets QGemmMLIRTargets)
  install(EXPORT ${targets} NAMESPACE QGemm:: DESTINATION ${package})
endforeach()
configure_package_config_file(cmake/QGemmConfig.cmake.in package/QGemmConfig.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(package/QGemmConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package})
