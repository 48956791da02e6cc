# The library, its headers, the CMake package and weft.pc. All of it can be moved after installing.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(TARGETS weft EXPORT weft-targets)
install(DIRECTORY include/weft TYPE INCLUDE)
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_folder})
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

foreach(part mpi xla)
  if(TARGET weft_${part})
    install(TARGETS weft_${part} EXPORT weft-${part}-targets)
    install(EXPORT weft-${part}-targets NAMESPACE weft:: DESTINATION ${package_folder})
    configure_file(cmake/weft-part.pc.in weft-${part}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/weft-${part}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endif()
endforeach()
