# Keeps the components in layers. A component owns its folder of lib/ and the same folder of
# include/qgemm. It may include its own headers, and the public headers of what it depends on,
# directly or not. It can only depend on what has been added before it, so there is no cycle.

# Declares that the current folder is the component `name`, which depends on the other arguments.
function(qgemm_declare_layer name)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/lib ${CMAKE_CURRENT_SOURCE_DIR})
  set(visible ${folder})
  foreach(dependency IN LISTS ARGN)
    get_property(inherited GLOBAL PROPERTY QGEMM_VISIBLE_${dependency})
    if(NOT inherited)
      message(FATAL_ERROR "${name} depends on ${dependency}, which lib/CMakeLists.txt must add first")
    endif()
    list(APPEND visible ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_property(GLOBAL PROPERTY QGEMM_VISIBLE_${name} ${visible})
  list(JOIN visible " " visible)
  set_property(GLOBAL APPEND_STRING PROPERTY QGEMM_LAYERS "${visible}\n")
endfunction()

# Makes the build fail on an #include that the declarations do not allow.
function(qgemm_check_layers)
  # Each line is a component's folder, and then the folders that it may use.
  get_property(layers GLOBAL PROPERTY QGEMM_LAYERS)
  set(list ${PROJECT_BINARY_DIR}/layers.txt)
  file(CONFIGURE OUTPUT ${list} CONTENT "${layers}")
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/lib/*.h ${PROJECT_SOURCE_DIR}/lib/*.cpp ${PROJECT_SOURCE_DIR}/include/*.h)
  add_custom_command(OUTPUT layers.checked DEPENDS ${list} ${script} ${sources}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLAYERS=${list} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    COMMENT "Checking the includes between components")
  add_custom_target(QGemmLayering ALL DEPENDS layers.checked)
endfunction()
