add_executable(weft_bench main.cpp workloads.cpp)
target_link_libraries(weft_bench PRIVATE weft::weft)
weft_use_headers(weft_bench CLI/CLI.hpp libcli11-dev)

add_executable(weft_footprint footprint.cpp)
target_link_libraries(weft_footprint PRIVATE weft::weft)
