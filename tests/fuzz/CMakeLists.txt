# libFuzzer targets for the parsers. They take clang and -DWEFT_SANITIZE=address,undefined.
set(parsers einsum market netcdf npy npz settings)
if(TARGET weft::hdf5)
  list(APPEND parsers hdf5)
  set(hdf5_libraries weft::hdf5 HDF5::HDF5)
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR NOT WEFT_SANITIZE MATCHES address)
  # Never built; this gives the linter its flags.
  list(TRANSFORM parsers APPEND _fuzzer.cpp)
  add_library(weft_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${parsers})
  target_link_libraries(weft_fuzz_sources PRIVATE weft::weft ${hdf5_libraries})
  weft_use_internals(weft_fuzz_sources)
  return()
endif()

# Only the parsers report their coverage, so the other tests of this build run at full speed.
set(guided ops/matmul/einsum.cpp ops/matmul/einsum_subscripts.cpp io/matrix_market.cpp io/npy.cpp
           io/npy_header.cpp io/npz_reader.cpp io/converter.cpp io/sparse_npz.cpp
           io/attribute.cpp io/cf.cpp io/hyperslab.cpp support/settings.cpp support/backends.cpp)
list(TRANSFORM guided PREPEND ${PROJECT_SOURCE_DIR}/src/)
set_property(SOURCE ${guided} TARGET_DIRECTORY weft APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
if(TARGET weft::hdf5)
  target_compile_options(weft_hdf5 PRIVATE -fsanitize=fuzzer-no-link)
endif()

add_custom_target(weft_fuzzers)
foreach(parser ${parsers})
  add_executable(weft_fuzz_${parser} EXCLUDE_FROM_ALL ${parser}_fuzzer.cpp)
  target_link_libraries(weft_fuzz_${parser} PRIVATE weft::weft ${${parser}_libraries})
  target_link_options(weft_fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  weft_use_internals(weft_fuzz_${parser})
  add_dependencies(weft_fuzzers weft_fuzz_${parser})
endforeach()
# This source needs nothing of netCDF-C.
target_sources(weft_fuzz_netcdf PRIVATE ${PROJECT_SOURCE_DIR}/src/netcdf/classic_size.cpp)
target_compile_options(weft_fuzz_netcdf PRIVATE -fsanitize=fuzzer-no-link)
