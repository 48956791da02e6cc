# One example and the benchmark's baselines are CUDA C++. They are built where nvcc is found; the
# library never needs it. CMake's own CUDA language is avoided, as it fails the whole configuration
# at an nvcc that does not suit the host compiler.
find_program(WEFT_NVCC nvcc HINTS ${WEFT_EXTRAS}/cuda/nvidia/cu13/bin ENV CUDA_HOME PATH_SUFFIXES bin)
if(WEFT_NVCC)
  file(REAL_PATH ${WEFT_NVCC} nvcc_path)
  cmake_path(GET nvcc_path PARENT_PATH nvcc_folder)
  find_library(WEFT_CUDART cudart_static HINTS ${nvcc_folder}/../lib64 ${nvcc_folder}/../lib)
  find_library(WEFT_CUFFT cufft HINTS ${nvcc_folder}/../lib64 ${nvcc_folder}/../lib)
  file(WRITE ${PROJECT_BINARY_DIR}/nvcc-probe.cu "__global__ void probe() {}\n")
  execute_process(COMMAND ${WEFT_NVCC} -std=c++17 -c nvcc-probe.cu WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                  RESULT_VARIABLE nvcc_fails OUTPUT_QUIET ERROR_QUIET)
  if(nvcc_fails OR NOT WEFT_CUDART)
    message(STATUS "${WEFT_NVCC} does not work here, so the CUDA C++ programs are left out")
    set(WEFT_NVCC "")
  endif()
endif()

function(weft_add_cuda_source target source)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.cu.o)
  add_custom_command(OUTPUT ${object}
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/include/weft/core/span.hpp
    COMMAND ${WEFT_NVCC} -std=c++17 -O3 -arch=all-major -I${PROJECT_SOURCE_DIR}/include
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
    VERBATIM)
  target_sources(${target} PRIVATE ${object})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE ${WEFT_CUDART} ${CMAKE_DL_LIBS} rt pthread)
endfunction()
