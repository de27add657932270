find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
  message(FATAL_ERROR "qgemm needs the headers of Python 3.10 or later. On Debian 12:\n"
    "  sudo apt-get install python3-dev")
endif()

find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "qgemm needs DLPack's header. On Debian 12:\n"
    "  sudo apt-get install libdlpack-dev")
endif()

# It is built into the package's sources, so that PYTHONPATH=python works.
add_library(QGemmNative MODULE
  native/Formats.cpp native/Gil.cpp native/Launcher.cpp native/Module.cpp
  native/RecentCalls.cpp native/Tuning.cpp native/View.cpp native/Xla.cpp)
target_include_directories(QGemmNative SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(QGemmNative PRIVATE QGemm QGemmOptions Python3::Module)
target_compile_definitions(QGemmNative PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
# A RUNPATH would hide the interpreter's RPATH. Under conda the system's older
# libstdc++ would then be loaded, and PyTorch could not be imported afterwards.
target_link_options(QGemmNative PRIVATE LINKER:--disable-new-dtags)
set_target_properties(QGemmNative PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/qgemm
  INSTALL_RPATH "$ORIGIN/lib")
if(QGEMM_SANITIZE)
  # tools/sanitize.sh completes this copy of the package.
  set_property(TARGET QGemmNative PROPERTY LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/qgemm)
endif()

# What the wheel holds besides Python files.
get_directory_property(tools DIRECTORY ${PROJECT_SOURCE_DIR}/tools BUILDSYSTEM_TARGETS)
add_custom_target(QGemmPython DEPENDS QGemmNative ${tools})
install(TARGETS QGemmNative DESTINATION qgemm COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS QGemm QGemmRuntimeStatic DESTINATION qgemm/lib COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ${tools} DESTINATION qgemm/bin COMPONENT python EXCLUDE_FROM_ALL)
