# These time what comes before a kernel runs. That is all in the library, so optimising them would
# only slow the build.
foreach(name bare_compile planning)
  add_executable(weft_${name} ${name}.cpp)
  target_link_libraries(weft_${name} PRIVATE weft::weft)
  target_compile_options(weft_${name} PRIVATE -O0)
  add_dependencies(weft_bench weft_${name})
endforeach()
weft_use_internals(weft_bare_compile)
weft_use_headers(weft_planning CLI/CLI.hpp libcli11-dev)
