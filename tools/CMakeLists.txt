add_library(weft_show STATIC show/entries.cpp show/lines.cpp show/market.cpp show/selection.cpp show/show.cpp)
set_target_properties(weft_show PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD})
target_link_libraries(weft_show PUBLIC weft)
weft_use_internals(weft_show)

add_executable(weft_command accuracy.cpp atomics.cpp bandwidth.cpp check.cpp child.cpp graphs.cpp info.cpp
               report.cpp stages.cpp weft.cpp)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft UNITY_BUILD ${WEFT_UNITY_BUILD})
target_compile_definitions(weft_command PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_command PRIVATE weft_show)
weft_use_internals(weft_command)
weft_use_headers(weft_command CLI/CLI.hpp libcli11-dev)

# `weft show` runs this for HDF5 and NetCDF, so that `weft` starts without their libraries.
if(TARGET weft_hdf5 OR TARGET weft_netcdf)
  add_executable(weft_show_command show/parts.cpp)
  set_target_properties(weft_show_command PROPERTIES OUTPUT_NAME weft-show)
  target_link_libraries(weft_show_command PRIVATE weft_show $<TARGET_NAME_IF_EXISTS:weft_hdf5> $<TARGET_NAME_IF_EXISTS:weft_netcdf>)
  target_compile_definitions(weft_show_command PRIVATE
    $<$<TARGET_EXISTS:weft_hdf5>:WEFT_HAS_HDF5> $<$<TARGET_EXISTS:weft_netcdf>:WEFT_HAS_NETCDF>)
  add_dependencies(weft_command weft_show_command)
endif()
