find_package(Threads REQUIRED)

# The headers are templates over entry points that any minor release may change.
set(soversion ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/weft.map)
configure_file(${PROJECT_SOURCE_DIR}/cmake/weft.map.in ${version_script} @ONLY)

# Makes the static library `target`, and `target_shared` from the same objects. One of them is
# weft::`name`.
function(weft_add_library target name)
  add_library(${target} STATIC ${ARGN})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  weft_use_internals(${target})
  # A project that embeds Weft may have no build type, or -ffast-math in its flags.
  if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  endif()
  target_compile_options(${target} PRIVATE -fno-fast-math)

  set(shared ${target}_shared)
  add_library(${shared} SHARED $<TARGET_OBJECTS:${target}>)
  add_dependencies(${shared} ${target})
  set_target_properties(${shared} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${target}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${soversion}
    LINKER_LANGUAGE CXX
    LINK_DEPENDS ${version_script})
  target_link_libraries(${shared} PRIVATE ${CMAKE_DL_LIBS})
  # Calls within the library bind directly. It is never unloaded, as its threads outlive any user.
  target_link_options(${shared} PRIVATE
    LINKER:--version-script=${version_script} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

  if(PROJECT_IS_TOP_LEVEL)
    set_target_properties(${shared} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    if(NOT WEFT_SANITIZE)
      target_link_options(${shared} PRIVATE LINKER:--no-undefined)
    endif()
  elseif(NOT WEFT_INSTALL)
    set_target_properties(${target} ${shared} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()

  # The project's own programs are static: they reach internals, and are copied to other machines.
  if(NOT PROJECT_IS_TOP_LEVEL AND (WEFT_SHARED OR (BUILD_SHARED_LIBS AND NOT DEFINED WEFT_SHARED)))
    add_library(weft::${name} ALIAS ${shared})
  else()
    add_library(weft::${name} ALIAS ${target})
  endif()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(mpi|xla)/[^/]+$")
weft_add_library(weft weft ${sources})

target_compile_options(weft PRIVATE -fopenmp-simd -fno-semantic-interposition -ffp-contract=off)
set_target_properties(weft PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
  string(REGEX MATCH "^(frontend/[a-z]+|[a-z]+)" folder ${name})
  string(REPLACE "/" "_" folder ${folder})
  if(name MATCHES "^ops/.*/kernels/")
    set(folder ops_kernels)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
set_source_files_properties(device/vendor/host_lu.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(exec/interpreter/lane_functions.cpp PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
set_source_files_properties(frontend/devices/info.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
weft_use_headers(weft xxhash.h libxxhash-dev)
foreach(target weft weft_shared)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE Threads::Threads)
endforeach()

# An optional part is a library of its own, built if what it needs is found.
function(weft_add_part part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  weft_add_library(weft_${part} ${part} ${sources})
  target_link_libraries(weft_${part} PUBLIC weft ${ARGN})
  target_link_libraries(weft_${part}_shared PUBLIC weft_shared ${ARGN})
  set_target_properties(weft_${part}_shared PROPERTIES INSTALL_RPATH $ORIGIN)
endfunction()

if(WEFT_WITH_MPI AND MPI_CXX_FOUND)
  weft_add_part(mpi MPI::MPI_CXX)
elseif(WEFT_WITH_MPI)
  message(STATUS "weft::mpi is left out: no MPI was found.")
endif()

if(WEFT_PJRT_INCLUDE_DIR)
  weft_add_part(xla)
  target_include_directories(weft_xla SYSTEM PRIVATE ${WEFT_PJRT_INCLUDE_DIR})
elseif(PROJECT_IS_TOP_LEVEL)
  message(STATUS "weft::xla is left out: set WEFT_PJRT_INCLUDE_DIR to the folder of pjrt_c_api.h.")
endif()
