# One unity batch instantiates the templates that the suite's programs share only once.
file(GLOB suite CONFIGURE_DEPENDS suite/*.cpp)
add_library(weft_bench_suite OBJECT ${suite})
set_target_properties(weft_bench_suite PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(weft_bench_suite PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(weft_bench_suite PRIVATE weft::weft)
# A loop's body gives its parameters the names of the state that it is passed.
target_compile_options(weft_bench_suite PRIVATE -Wno-shadow)

add_executable(weft_bench main.cpp workloads.cpp kernels.cpp transforms.cpp algebra.cpp programs.cpp)
set_target_properties(weft_bench PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD})
target_include_directories(weft_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(weft_bench PRIVATE weft::weft weft_bench_suite)
weft_use_headers(weft_bench CLI/CLI.hpp libcli11-dev)

if(WEFT_NVCC)
  add_executable(weft_bench_native)
  weft_add_cuda_source(weft_bench_native native.cu)
  add_executable(weft_bench_sort)
  weft_add_cuda_source(weft_bench_sort native_sort.cu)
  add_dependencies(weft_bench weft_bench_native weft_bench_sort)
endif()

if(WEFT_NVCC AND WEFT_CUFFT)
  add_executable(weft_bench_rings)
  weft_add_cuda_source(weft_bench_rings native_rings.cu)
  target_link_libraries(weft_bench_rings PRIVATE ${WEFT_CUFFT})
  add_dependencies(weft_bench weft_bench_rings)
endif()

add_executable(weft_fft_sweep fft_sweep.cpp)
target_link_libraries(weft_fft_sweep PRIVATE weft::weft)

add_executable(weft_files files.cpp)
target_link_libraries(weft_files PRIVATE weft::weft)

add_executable(weft_footprint footprint.cpp)
target_link_libraries(weft_footprint PRIVATE weft::weft)

add_executable(weft_recording recording.cpp)
target_link_libraries(weft_recording PRIVATE weft::weft)

add_executable(weft_layouts layouts.cpp layout_cases.cpp)
target_link_libraries(weft_layouts PRIVATE weft::weft)
weft_use_headers(weft_layouts CLI/CLI.hpp libcli11-dev)

add_subdirectory(compiling)
add_subdirectory(host)
