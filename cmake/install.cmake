# The libraries, the headers, the command, the manual, the CMake package and the files for pkg-config.
# All of it can be moved after installing.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

# Both kinds of a library are exported under one name, and weft-config.cmake loads one of them.
function(weft_install_library target name pkgconfig_template)
  install(TARGETS ${target} EXPORT ${name}-static INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(TARGETS ${target}_shared EXPORT ${name}-shared INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  foreach(kind static shared)
    install(EXPORT ${name}-${kind} FILE ${name}-${kind}-targets.cmake NAMESPACE weft::
            DESTINATION ${package_folder})
  endforeach()

  get_property(link_flag TARGET ${target} PROPERTY WEFT_LINK_FLAG)
  configure_file(${pkgconfig_template} ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

  get_property(paths TARGET ${target} PROPERTY WEFT_SHARED_LIBRARIES)
  set(shared_libraries "${shared_libraries}  set(needs_of_${name} \"${paths}\")\n" PARENT_SCOPE)
endfunction()

file(RELATIVE_PATH headers_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(shared_libraries "")
weft_install_library(weft weft cmake/weft.pc.in)
foreach(part ${weft_parts})
  if(TARGET weft_${part})
    weft_install_library(weft_${part} weft-${part} cmake/weft-part.pc.in)
  endif()
endforeach()

list(JOIN weft_parts ", " part_names)
configure_file(cmake/weft-config.cmake.in weft-config.cmake @ONLY)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
              cmake/weft-absent-parts.cmake
        DESTINATION ${package_folder})
install(DIRECTORY include/weft TYPE INCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/weft)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/weft
        PATTERN CMakeLists.txt EXCLUDE)
# The notices of the libraries that are compiled in, where the system has them.
foreach(name fmt xxhash cli11)
  install(FILES /usr/share/doc/lib${name}-dev/copyright RENAME ${name}.copyright OPTIONAL
          DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/weft)
endforeach()
if(TARGET weft_command)
  install(TARGETS weft_command)
endif()
if(TARGET weft_show_command)
  install(TARGETS weft_show_command)
endif()
