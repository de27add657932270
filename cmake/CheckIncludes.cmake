# The build step behind Layering.cmake: cmake -DROOT=<source folder> -DLAYERS=<file> -P <this file>

cmake_minimum_required(VERSION 3.25)

file(STRINGS ${LAYERS} layers)
foreach(layer IN LISTS layers)
  string(REPLACE " " ";" visible ${layer})
  list(GET visible 0 own)
  list(JOIN visible "|" visible)
  file(GLOB_RECURSE sources RELATIVE ${ROOT}
    ${ROOT}/lib/${own}/*.h ${ROOT}/lib/${own}/*.cpp ${ROOT}/include/qgemm/${own}/*.h)

  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    file(STRINGS ${ROOT}/${source} headers REGEX "^#include [\"<](qgemm/|\\.\\./)")
    list(TRANSFORM headers REPLACE "^#include .([^\">]*).*" "\\1")
    foreach(header IN LISTS headers)
      cmake_path(SET path NORMALIZE ${folder}/${header})
      if(header MATCHES "^qgemm/")
        if(NOT header MATCHES "^qgemm/(${visible})/")
          message(SEND_ERROR "${source} includes ${header}, on which ${own} does not depend")
        endif()
      elseif(NOT path MATCHES "^(lib|include/qgemm)/${own}/" OR NOT source MATCHES "^lib/")
        message(SEND_ERROR "${source} includes the private header ${path}")
      endif()
    endforeach()
  endforeach()
endforeach()
