find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(weft ${sources})
add_library(weft::weft ALIAS weft)

set_target_properties(weft PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(weft PUBLIC cxx_std_20)
target_compile_options(weft PRIVATE -fopenmp-simd -fno-semantic-interposition -ffp-contract=off)
set_source_files_properties(api/info.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
target_include_directories(weft PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(weft PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
weft_use_internals(weft)
weft_use_headers(weft xxhash.h libxxhash-dev)
