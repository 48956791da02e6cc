add_executable(weft_command weft.cpp check.cpp)
set_target_properties(weft_command PROPERTIES
  OUTPUT_NAME weft
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
target_compile_definitions(weft_command PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_command PRIVATE weft::weft)
weft_use_internals(weft_command)
weft_use_headers(weft_command CLI/CLI.hpp libcli11-dev)
install(TARGETS weft_command)
