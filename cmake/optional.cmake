# What the optional parts need. Within another project, nothing is looked for unless it is asked for.
set(weft_parts hdf5 mpi netcdf xla)
include(${CMAKE_CURRENT_LIST_DIR}/weft-absent-parts.cmake)

if(PROJECT_IS_TOP_LEVEL)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out the C++ bindings that MPI 3 removed")

  set(WEFT_EXTRAS ${PROJECT_BINARY_DIR}/extras CACHE PATH "The folder that scripts/install-extras filled")
  find_path(WEFT_PJRT_INCLUDE_DIR pjrt_c_api.h
            HINTS ${WEFT_EXTRAS}/xla/xla_plugins/xla_cpu_pjrt/include PATH_SUFFIXES xla/pjrt/c)
  # For the tests and the example of DLPack, which use its tensors with versions. The library needs none.
  find_path(WEFT_DLPACK_INCLUDE_DIR dlpack/dlpack.h PATHS ${WEFT_EXTRAS}/dlpack/include NO_DEFAULT_PATH)
  # For the tests of weft/eigen.hpp, and the benchmark's peer. The library needs none of it either.
  find_path(WEFT_EIGEN_DIR unsupported/Eigen/CXX11/Tensor PATH_SUFFIXES eigen3)
endif()

if(WEFT_WITH_MPI)
  find_package(MPI 3 QUIET COMPONENTS CXX)
endif()

if(WEFT_WITH_HDF5)
  enable_language(C)  # with which FindHDF5 tries HDF5's compiler wrapper
  find_package(HDF5 1.10.2 QUIET COMPONENTS C)
  # The headers of a parallel HDF5 include MPI's.
  if(HDF5_FOUND AND HDF5_IS_PARALLEL)
    find_package(MPI 3 QUIET COMPONENTS CXX)
    set(HDF5_FOUND ${MPI_CXX_FOUND})
  endif()
endif()

# CMake has no module for netCDF, and a netCDF built with Autotools has no CMake package.
if(WEFT_WITH_NETCDF)
  find_program(WEFT_NC_CONFIG nc-config)
  string(REGEX REPLACE "/bin/nc-config$" "" prefix_on_path ${WEFT_NC_CONFIG})
  weft_find_library(netcdf netcdf.h ${netCDF_ROOT} $ENV{netCDF_ROOT} $ENV{NETCDF_DIR} ${prefix_on_path})
endif()
