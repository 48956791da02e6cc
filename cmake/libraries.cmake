# The libraries that Weft links. No public header includes theirs, so they are private to Weft's.

# Sets WEFT_<NAME>_INCLUDE_DIR and WEFT_<NAME>_LIBRARY. Any further arguments are prefixes to try.
function(weft_find_library name header)
  string(TOUPPER WEFT_${name} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header} HINTS ${ARGN} PATH_SUFFIXES include)
  find_library(${prefix}_LIBRARY ${name} HINTS ${ARGN} PATH_SUFFIXES lib lib64)
endfunction()

# libzip's own CMake package is of no use: on Debian it fails unless libzip's tools are installed.
function(weft_require_library name header debian_package)
  weft_find_library(${name} ${header})
  string(TOUPPER WEFT_${name} prefix)
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    message(FATAL_ERROR "lib${name} or its header ${header} was not found. On Debian or Ubuntu, install "
                        "${debian_package}. Elsewhere, add its folder to CMAKE_PREFIX_PATH.")
  endif()
endfunction()

# Sets `result` to the path by which the loader knows a shared library, such as /usr/lib/libzip.so.4.
# It is empty for a static library.
function(weft_soname_path result library)
  file(REAL_PATH ${library} path)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${path} OUTPUT_VARIABLE headers ERROR_QUIET)
  if(headers MATCHES "SONAME +([^\n]+)")
    cmake_path(REPLACE_FILENAME path ${CMAKE_MATCH_1})
    set(${result} ${path} PARENT_SCOPE)
  else()
    set(${result} "" PARENT_SCOPE)
  endif()
endfunction()

# Links the library files to `target` and `target_shared`. The users of the static one link them too:
# - by soname, so they get the version that Weft was compiled for, and need no -dev package;
# - as needed, so a program that calls none of a library's functions does not load it;
# - dynamically even after -Bstatic, since Debian has no libzip.a.
# It is all one flag, because CMake and pkg-config would reorder or merge several. The properties
# WEFT_LINK_FLAG and WEFT_SHARED_LIBRARIES keep the result for the packages.
function(weft_link_libraries target)
  set(flag -Wl,--push-state,-Bdynamic,--as-needed)
  foreach(library ${ARGN})
    weft_soname_path(path ${library})
    if(NOT path)
      string(APPEND flag ",\"${library}\"")
      continue()
    endif()
    set_property(TARGET ${target} APPEND PROPERTY WEFT_SHARED_LIBRARIES ${path})
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME soname)
    if(folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      string(APPEND flag ,-l:${soname})
    else()
      string(APPEND flag ",\"${path}\",-rpath,\"${folder}\"")
    endif()
  endforeach()
  string(APPEND flag ,--pop-state)
  set_property(TARGET ${target} PROPERTY WEFT_LINK_FLAG ${flag})
  target_link_libraries(${target} PRIVATE ${flag})
  target_link_libraries(${target}_shared PRIVATE ${flag})
endfunction()

weft_require_library(zip zip.h libzip-dev)
weft_require_library(png png.h libpng-dev)
weft_require_library(z zlib.h zlib1g-dev)
