find_package(Threads REQUIRED)

# The headers are templates over entry points that any minor release may change.
set(soversion ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/weft.map)
configure_file(${PROJECT_SOURCE_DIR}/cmake/weft.map.in ${version_script} @ONLY)

# Makes the static library `target`, and `target_shared` from the same objects. One of them is
# weft::`name`.
function(weft_add_library target name)
  add_library(${target} STATIC ${ARGN})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  weft_use_internals(${target})
  # A project that embeds Weft may have no build type, or -ffast-math in its flags.
  if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  endif()
  target_compile_options(${target} PRIVATE -fno-fast-math)

  set(shared ${target}_shared)
  add_library(${shared} SHARED $<TARGET_OBJECTS:${target}>)
  add_dependencies(${shared} ${target})
  set_target_properties(${shared} PROPERTIES
    EXPORT_NAME ${name}
    OUTPUT_NAME ${target}
    VERSION ${PROJECT_VERSION}
    SOVERSION ${soversion}
    LINKER_LANGUAGE CXX
    LINK_DEPENDS ${version_script})
  target_link_libraries(${shared} PRIVATE ${CMAKE_DL_LIBS})
  # Calls within the library bind directly. It is never unloaded, as its threads outlive any user.
  target_link_options(${shared} PRIVATE
    LINKER:--version-script=${version_script} LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

  if(PROJECT_IS_TOP_LEVEL)
    set_target_properties(${shared} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    if(NOT WEFT_SANITIZE)
      target_link_options(${shared} PRIVATE LINKER:--no-undefined)
    endif()
  elseif(NOT WEFT_INSTALL)
    set_target_properties(${target} ${shared} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()

  # The project's own programs are static: they reach internals, and are copied to other machines.
  if(NOT PROJECT_IS_TOP_LEVEL AND (WEFT_SHARED OR (BUILD_SHARED_LIBS AND NOT DEFINED WEFT_SHARED)))
    add_library(weft::${name} ALIAS ${shared})
  else()
    add_library(weft::${name} ALIAS ${target})
  endif()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(hdf5|mpi|netcdf|xla)/[^/]+$")
weft_add_library(weft weft ${sources})
target_include_directories(weft SYSTEM PRIVATE ${WEFT_ZIP_INCLUDE_DIR} ${WEFT_PNG_INCLUDE_DIR} ${WEFT_Z_INCLUDE_DIR})
weft_link_libraries(weft ${WEFT_ZIP_LIBRARY} ${WEFT_PNG_LIBRARY} ${WEFT_Z_LIBRARY})

target_compile_options(weft PRIVATE -fopenmp-simd -fno-semantic-interposition -ffp-contract=off)
set_target_properties(weft PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
  string(REGEX MATCH "^(frontend/[a-z]+|[a-z]+)" folder ${name})
  string(REPLACE "/" "_" folder ${folder})
  if(name MATCHES "^ops/.*/kernels/")
    set(folder ops_kernels)
  elseif(name MATCHES "^io/" AND NOT name MATCHES "^io/(dlpack|member_names|number_text|print)")
    # A static link takes whole objects. With the files' code in one of its own, a program that
    # touches no file needs none of their libraries.
    set(folder files)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
set_source_files_properties(device/vendor/host_lu.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(exec/interpreter/lane_functions.cpp PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
set_source_files_properties(frontend/devices/info.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
weft_use_headers(weft xxhash.h libxxhash-dev)
foreach(target weft weft_shared)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE Threads::Threads)
endforeach()

# An optional part is a library of its own, built if what it needs is found.
function(weft_add_part part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  weft_add_library(weft_${part} ${part} ${sources})
  target_link_libraries(weft_${part} PUBLIC weft ${ARGN})
  target_link_libraries(weft_${part}_shared PUBLIC weft_shared ${ARGN})
  set_target_properties(weft_${part} PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  set_target_properties(weft_${part}_shared PROPERTIES INSTALL_RPATH $ORIGIN)
endfunction()

# `cure` says how to get the part. It is also shown to a project that links the part.
function(weft_leave_out part cure)
  string(TOUPPER WEFT_WITH_${part} option)
  if(DEFINED ${option} AND NOT ${option})
    set(cure "${option} is off. Before Weft is added to the project, write:\n  set(${option} ON)")
  elseif(${option} OR PROJECT_IS_TOP_LEVEL)
    message(STATUS "weft::${part} is left out: ${cure}")
  endif()
  weft_part_is_absent(${part} "is left out: ${cure}")
endfunction()

if(WEFT_WITH_MPI AND MPI_CXX_FOUND)
  weft_add_part(mpi MPI::MPI_CXX)
else()
  weft_leave_out(mpi "no MPI was found. Install one, or set MPI_HOME.")
endif()

if(WEFT_PJRT_INCLUDE_DIR)
  weft_add_part(xla)
  target_include_directories(weft_xla SYSTEM PRIVATE ${WEFT_PJRT_INCLUDE_DIR})
else()
  weft_leave_out(xla "set WEFT_PJRT_INCLUDE_DIR to the folder of pjrt_c_api.h.")
endif()

if(WEFT_WITH_HDF5 AND HDF5_FOUND)
  weft_add_part(hdf5)
  target_include_directories(weft_hdf5 SYSTEM PRIVATE ${HDF5_INCLUDE_DIRS})
  target_compile_definitions(weft_hdf5 PRIVATE ${HDF5_DEFINITIONS})
  # FindHDF5 also lists the libraries that HDF5 links, which only a static HDF5 leaves to us.
  if(HDF5_LIBRARIES MATCHES "[^;]*/libhdf5[^/;]*\\.so[^/;]*")
    weft_link_libraries(weft_hdf5 ${CMAKE_MATCH_0})
  else()
    weft_link_libraries(weft_hdf5 ${HDF5_LIBRARIES})
  endif()
  if(HDF5_IS_PARALLEL)
    target_include_directories(weft_hdf5 SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
    target_compile_definitions(weft_hdf5 PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  endif()
else()
  weft_leave_out(hdf5 "HDF5 1.10.2 or later was not found. Install libhdf5-dev, or set HDF5_ROOT.")
endif()

if(WEFT_WITH_NETCDF AND WEFT_NETCDF_INCLUDE_DIR AND WEFT_NETCDF_LIBRARY)
  weft_add_part(netcdf)
  target_include_directories(weft_netcdf SYSTEM PRIVATE ${WEFT_NETCDF_INCLUDE_DIR})
  weft_link_libraries(weft_netcdf ${WEFT_NETCDF_LIBRARY})
else()
  weft_leave_out(netcdf "netCDF-C was not found. Install libnetcdf-dev, or set netCDF_ROOT.")
endif()
