# The build's vocabulary: components, their generated headers, and tools.

include(Layering)

add_library(QGemmOptions INTERFACE)
separate_arguments(llvm_definitions NATIVE_COMMAND ${LLVM_DEFINITIONS})
target_include_directories(QGemmOptions INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(QGemmOptions SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_compile_definitions(QGemmOptions INTERFACE QGEMM_VERSION="${PROJECT_VERSION}")
# Results are specified to the bit, so the host compiler must not fuse a
# multiply and an add either.
target_compile_options(QGemmOptions INTERFACE
  ${llvm_definitions} -Wall -Wextra -Wno-unused-parameter
  -Wno-missing-field-initializers -ffp-contract=off
  $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions> -ffunction-sections -fdata-sections)
target_link_options(QGemmOptions INTERFACE -fuse-ld=lld LINKER:--gc-sections)

# MLIR's headers take 20 s a file to parse, and under 1 s precompiled.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(QGemmPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(QGemmPrecompiled PRIVATE QGemmOptions)
target_precompile_headers(QGemmPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

add_custom_target(QGemmGenerated)

# qgemm_tablegen(<file.td> <output> <mlir-tblgen flags>...)
function(qgemm_tablegen source output)
  set(LLVM_TARGET_DEFINITIONS ${source})
  cmake_path(GET output PARENT_PATH directory)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${directory})
  tablegen(MLIR ${output} ${ARGN}
    EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  string(MAKE_C_IDENTIFIER "QGemmGenerate_${folder}_${output}" target)
  add_custom_target(${target} DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${output})
  add_dependencies(QGemmGenerated ${target})
endfunction()

# add_qgemm_component(<name> <sources>... [DEPENDS <components>...] [USES <upstream libraries>...])
#
# A component is the code of one folder. It is compiled once and ends up in
# libQGemm.so. Layering.cmake says what DEPENDS allows. It only records the
# upstream libraries that it uses, since whoever links it decides whether MLIR
# is static or shared.
function(add_qgemm_component name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "DEPENDS;USES")
  qgemm_declare_layer(${name} ${ARG_DEPENDS})
  add_library(${name} OBJECT ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE QGemmOptions)
  target_precompile_headers(${name} REUSE_FROM QGemmPrecompiled)
  # For what TableGen writes from the .td files of this folder.
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${name} QGemmGenerated)
  set_property(GLOBAL APPEND PROPERTY QGEMM_COMPONENTS ${name})
  set_property(GLOBAL APPEND PROPERTY QGEMM_UPSTREAM_LIBRARIES ${ARG_USES})
endfunction()

# add_qgemm_backend(<name> <sources>... DIALECT <file.td> PASSES <file.td> [LLVM_TARGET <target>]
#                   [DEPENDS <components>...] [USES <upstream libraries>...])
#
# A component that defines mlir::qgemm::tile::<name in lower case>::getBackend().
function(add_qgemm_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "DIALECT;PASSES;LLVM_TARGET" "DEPENDS;USES")
  string(TOLOWER ${name} namespace)
  qgemm_tablegen(${ARG_DIALECT} Dialect.h.inc -gen-dialect-decls -dialect=q${namespace})
  qgemm_tablegen(${ARG_DIALECT} Dialect.cpp.inc -gen-dialect-defs -dialect=q${namespace})
  qgemm_tablegen(${ARG_DIALECT} Attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=q${namespace})
  qgemm_tablegen(${ARG_DIALECT} Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=q${namespace})
  qgemm_tablegen(${ARG_PASSES} Passes.h.inc -gen-pass-decls -name ${name})
  add_qgemm_component(QGemm${name} ${ARG_UNPARSED_ARGUMENTS}
    DEPENDS QGemmTileTransforms ${ARG_DEPENDS} USES ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY QGEMM_BACKENDS ${namespace})
  set_property(GLOBAL APPEND PROPERTY QGEMM_LLVM_TARGETS ${ARG_LLVM_TARGET})
endfunction()

# A tool is a main() that calls into libQGemm.so.
function(add_qgemm_tool name)
  add_executable(${name} ${name}/${name}.cpp)
  target_link_libraries(${name} PRIVATE QGemm QGemmOptions)
  set_target_properties(${name} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
endfunction()

# Makes a library QGemm::<name>, both in this build and once it is installed.
function(qgemm_publish target name)
  add_library(QGemm::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endfunction()

# A static library of the components that have been added so far.
function(add_qgemm_archive name)
  add_library(${name} STATIC)
  get_property(components GLOBAL PROPERTY QGEMM_COMPONENTS)
  foreach(component IN LISTS components)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${component}>)
  endforeach()
endfunction()
