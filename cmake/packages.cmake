# What `cpack` makes: a tarball, and on Debian or Ubuntu a .deb.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Weft project <maintainer@weft.invalid>" CACHE STRING "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "Formulas over NumPy-like arrays are fused into kernels, and compiled at run time
for the CPU or a GPU. This package has the headers, the static and shared
libraries, the weft command and the manual.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Sources come from git; CPack's archive of them would take the build folder along.
set(CPACK_SOURCE_GENERATOR "")

find_program(WEFT_DPKG_QUERY dpkg-query)
if(WEFT_DPKG_QUERY)
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

  # Appends the installed packages to a field, each with the version that is here as its bound.
  function(weft_add_debian_packages field)
    foreach(package ${ARGN})
      execute_process(COMMAND ${WEFT_DPKG_QUERY} --show "--showformat=\${Version}\n" ${package}
                      OUTPUT_VARIABLE version ERROR_QUIET)
      if(version MATCHES "^([0-9]+:)?[0-9]+(\\.[0-9]+)*")
        string(APPEND ${field} ", ${package} (>= ${CMAKE_MATCH_0})")
      endif()
    endforeach()
    set(${field} "${${field}}" PARENT_SCOPE)
  endfunction()

  # Likewise for the packages of the libraries that a target links. Their names vary with the release.
  function(weft_add_linked_packages field target)
    get_property(paths TARGET ${target} PROPERTY WEFT_SHARED_LIBRARIES)
    # dpkg knows some of /usr/lib's files as being in /lib.
    list(TRANSFORM paths REPLACE "^/usr/" "*/")
    execute_process(COMMAND ${WEFT_DPKG_QUERY} --search ${paths} OUTPUT_VARIABLE owners ERROR_QUIET)
    string(REGEX REPLACE ":[^\n]*\n" ";" packages "${owners}")
    weft_add_debian_packages(${field} ${packages})
    set(${field} "${${field}}" PARENT_SCOPE)
  endfunction()

  # dpkg-shlibdeps would add what only the optional parts need, and cannot see what the static
  # library needs. The CPU's kernels need a C compiler.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | c-compiler")
  weft_add_debian_packages(CPACK_DEBIAN_PACKAGE_DEPENDS libc6 libgcc-s1 libstdc++6)
  weft_add_linked_packages(CPACK_DEBIAN_PACKAGE_DEPENDS weft)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ (>= 4:12), libfftw3-double3, libfftw3-single3, libopenblas0")
  foreach(part hdf5 netcdf)
    if(TARGET weft_${part})
      weft_add_linked_packages(CPACK_DEBIAN_PACKAGE_RECOMMENDS weft_${part})
    endif()
  endforeach()
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, pkg-config")
  if(TARGET weft_mpi)
    string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", mpi-default-dev")
  endif()
endif()

include(CPack)
