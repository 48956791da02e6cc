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

  # dpkg-shlibdeps would add MPI, and cannot see what the static library needs. So the bounds are the
  # versions that it is built with. The CPU's kernels need a C compiler.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | c-compiler")
  foreach(package libc6 libgcc-s1 libstdc++6)
    execute_process(COMMAND ${WEFT_DPKG_QUERY} --show "--showformat=\${Version}\n" ${package}
                    OUTPUT_VARIABLE version ERROR_QUIET)
    if(version MATCHES "^[0-9]+(\\.[0-9]+)?")
      string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${package} (>= ${CMAKE_MATCH_0})")
    endif()
  endforeach()
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ (>= 4:12), libfftw3-double3, libfftw3-single3, libopenblas0")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, pkg-config")
  if(TARGET weft_mpi)
    string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", mpi-default-dev")
  endif()
endif()

include(CPack)
