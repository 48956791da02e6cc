# The stand-in for ROCm, which scripts/on-hip puts under a program. None of it is installed.
find_package(boost_context QUIET CONFIG)
if(NOT boost_context_FOUND OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
# Its libraries compute by these.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(stand_in_fftw QUIET IMPORTED_TARGET fftw3)
  pkg_check_modules(stand_in_lapack QUIET IMPORTED_TARGET openblas lapacke)
endif()
if(NOT stand_in_fftw_FOUND OR NOT stand_in_lapack_FOUND)
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/hip)
file(MAKE_DIRECTORY ${folder}/rocm6 ${folder}/rocm7)
add_custom_target(hip_stand_in)

# One library, which hip/rocm6 and hip/rocm7 show by its names in those versions.
function(weft_stand_in part name_in_6 name_in_7)
  cmake_parse_arguments(PARSE_ARGV 3 part "" "" "SOURCES;LIBRARIES")
  add_library(hip_${part} SHARED ${part_SOURCES})
  target_link_libraries(hip_${part} PRIVATE ${CMAKE_DL_LIBS} ${part_LIBRARIES})
  set_target_properties(hip_${part} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} UNITY_BUILD ${WEFT_UNITY_BUILD})
  weft_use_headers(hip_${part} fmt/core.h libfmt-dev)
  target_compile_definitions(hip_${part} PRIVATE FMT_HEADER_ONLY)
  add_dependencies(hip_stand_in hip_${part})
  foreach(rocm 6 7)
    file(CREATE_LINK ../libhip_${part}.so ${folder}/rocm${rocm}/${name_in_${rocm}} SYMBOLIC)
  endforeach()
endfunction()

file(GLOB runtime CONFIGURE_DEPENDS runtime/*.cpp)
weft_stand_in(runtime libamdhip64.so.6 libamdhip64.so.7 SOURCES ${runtime} LIBRARIES Boost::context)
weft_stand_in(compiler libhiprtc.so.6 libhiprtc.so.7 SOURCES compiler/rtc.cpp compiler/retarget.cpp)
# Its version number is the real compiler's, so Weft cannot tell that cached kernels are out of date.
add_custom_command(TARGET hip_compiler POST_BUILD COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}/kernel-cache)
weft_stand_in(fft libhipfft.so.0 libhipfft.so.0 SOURCES libraries/fft.cpp LIBRARIES hip_runtime PkgConfig::stand_in_fftw)
weft_stand_in(blas libhipblas.so.2 libhipblas.so.3
              SOURCES libraries/blas.cpp libraries/gemm.cpp LIBRARIES hip_runtime PkgConfig::stand_in_lapack)
weft_stand_in(solver libhipsolver.so.0 libhipsolver.so.1
              SOURCES libraries/solver.cpp LIBRARIES hip_runtime PkgConfig::stand_in_lapack)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(weft_hip_tests ${tests})
target_link_libraries(weft_hip_tests PRIVATE weft::weft GTest::gmock GTest::gtest_main)
target_compile_options(weft_hip_tests PRIVATE -O0)
set_target_properties(weft_hip_tests PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD})
