find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(mpi|xla)/[^/]+$")
add_library(weft ${sources})
add_library(weft::weft ALIAS weft)

set_target_properties(weft PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(weft PUBLIC cxx_std_20)
target_compile_options(weft PRIVATE -fopenmp-simd -fno-semantic-interposition -ffp-contract=off)
set_source_files_properties(library/host_lu.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(api/info.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
target_include_directories(weft PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(weft PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
weft_use_internals(weft)
weft_use_headers(weft xxhash.h libxxhash-dev)

# An optional part is a library of its own, built if what it needs is found.
function(weft_add_part part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  add_library(weft_${part} ${sources})
  add_library(weft::${part} ALIAS weft_${part})
  set_target_properties(weft_${part} PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME ${part})
  target_link_libraries(weft_${part} PUBLIC weft PRIVATE ${CMAKE_DL_LIBS})
  weft_use_internals(weft_${part})
endfunction()

if(MPI_CXX_FOUND)
  weft_add_part(mpi)
  target_link_libraries(weft_mpi PUBLIC MPI::MPI_CXX)
else()
  message(STATUS "weft::mpi is left out: no MPI was found.")
endif()

if(WEFT_PJRT_INCLUDE_DIR)
  weft_add_part(xla)
  target_include_directories(weft_xla SYSTEM PRIVATE ${WEFT_PJRT_INCLUDE_DIR})
else()
  message(STATUS "weft::xla is left out: set WEFT_PJRT_INCLUDE_DIR to the folder of pjrt_c_api.h.")
endif()
