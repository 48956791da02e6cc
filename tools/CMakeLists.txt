add_executable(weft_command accuracy.cpp atomics.cpp bandwidth.cpp check.cpp child.cpp graphs.cpp info.cpp
               report.cpp stages.cpp weft.cpp)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft UNITY_BUILD ${WEFT_UNITY_BUILD})
target_compile_definitions(weft_command PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_command PRIVATE weft)
weft_use_internals(weft_command)
weft_use_headers(weft_command CLI/CLI.hpp libcli11-dev)
