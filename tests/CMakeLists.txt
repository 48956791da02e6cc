find_package(GTest REQUIRED CONFIG)

# The tests of the library, in folders that mirror src. The other folders make programs of their own.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(FILTER sources EXCLUDE REGEX "^(dlpack|eigen|hdf5|hip|krylov|large|mpi|multigrid|netcdf|xla)/")
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE . ../examples)
target_link_libraries(weft_tests PRIVATE weft::weft GTest::gmock GTest::gtest_main)
weft_use_internals(weft_tests)
set_target_properties(weft_tests PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 7)
set_source_files_properties(support/float_mode_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The tests spend their time in the library, and optimising them would double the build.
target_compile_options(weft_tests PRIVATE -O0 -Wno-psabi)

add_executable(weft_large_tests large/large_test.cpp)
target_link_libraries(weft_large_tests PRIVATE weft::weft GTest::gmock GTest::gtest_main)
weft_use_internals(weft_large_tests)
target_compile_options(weft_large_tests PRIVATE -O0)

add_executable(weft_interpreter numpy/interpreter.cpp)
target_link_libraries(weft_interpreter PRIVATE weft::weft)
weft_use_internals(weft_interpreter)

add_executable(weft_scenarios system/scenarios.cpp)
target_link_libraries(weft_scenarios PRIVATE weft::weft)
weft_use_internals(weft_scenarios)

add_executable(weft_surroundings system/surroundings.cpp)
target_link_libraries(weft_surroundings PRIVATE weft::weft ${CMAKE_DL_LIBS})
target_compile_options(weft_surroundings PRIVATE -O0)

foreach(name corpus kernel_samples restart)
  add_executable(weft_${name} system/${name}.cpp)
  target_link_libraries(weft_${name} PRIVATE weft::weft)
  target_compile_options(weft_${name} PRIVATE -O0)
endforeach()

add_subdirectory(fuzz)

add_executable(weft_unseen system/unseen.cpp)
target_link_libraries(weft_unseen PRIVATE weft::weft)
target_compile_options(weft_unseen PRIVATE -O0)

add_executable(weft_failures robustness/failures.cpp robustness/mixed_program.cpp)
target_link_libraries(weft_failures PRIVATE weft::weft GTest::gmock GTest::gtest_main)
add_executable(weft_soak robustness/soak.cpp robustness/soak_work.cpp)
target_link_libraries(weft_soak PRIVATE weft::weft)
weft_use_headers(weft_soak CLI/CLI.hpp libcli11-dev)
foreach(name weft_failures weft_soak)
  weft_use_internals(${name})
  target_compile_options(${name} PRIVATE -O0)
endforeach()

add_subdirectory(hip)

# The tests in a folder, of an optional part.
function(weft_part_tests part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*_test.cpp)
  add_executable(weft_${part}_tests ${sources})
  target_link_libraries(weft_${part}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_options(weft_${part}_tests PRIVATE -O0)
  set_target_properties(weft_${part}_tests PROPERTIES UNITY_BUILD ${WEFT_UNITY_BUILD})
endfunction()

weft_part_tests(krylov weft::weft)
target_include_directories(weft_krylov_tests PRIVATE .)
weft_part_tests(multigrid weft::weft)
target_include_directories(weft_multigrid_tests PRIVATE .)
if(TARGET weft::hdf5)
  weft_part_tests(hdf5 weft::hdf5 HDF5::HDF5)
  target_sources(weft_hdf5_tests PRIVATE hdf5/main.cpp)
  target_include_directories(weft_hdf5_tests PRIVATE .)
endif()
if(TARGET weft::mpi)
  weft_part_tests(mpi weft::mpi)
  target_sources(weft_mpi_tests PRIVATE mpi/main.cpp)
  add_executable(weft_mpi_hip_tests mpi/hip/current_device.cpp)
  target_link_libraries(weft_mpi_hip_tests PRIVATE weft::mpi GTest::gmock GTest::gtest ${CMAKE_DL_LIBS})
  target_compile_options(weft_mpi_hip_tests PRIVATE -O0)
endif()
if(TARGET weft::xla)
  weft_part_tests(xla weft::xla)
  target_include_directories(weft_xla_tests PRIVATE .)
  add_library(mock_pjrt MODULE xla/mock_plugin.cpp)
  target_include_directories(mock_pjrt SYSTEM PRIVATE ${WEFT_PJRT_INCLUDE_DIR} ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(mock_pjrt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
if(TARGET weft::netcdf)
  add_executable(weft_netcdf_tests netcdf/netcdf_test.cpp)
  target_link_libraries(weft_netcdf_tests PRIVATE weft::netcdf GTest::gmock GTest::gtest)
  target_compile_options(weft_netcdf_tests PRIVATE -O0)
endif()
if(WEFT_DLPACK_INCLUDE_DIR)
  weft_part_tests(dlpack weft::weft)
  target_include_directories(weft_dlpack_tests SYSTEM PRIVATE ${WEFT_DLPACK_INCLUDE_DIR})
endif()
if(WEFT_EIGEN_DIR)
  weft_part_tests(eigen weft::weft)
  target_include_directories(weft_eigen_tests SYSTEM PRIVATE ${WEFT_EIGEN_DIR})
endif()

# Never built here; these give the linter their flags.
add_library(weft_declarations OBJECT EXCLUDE_FROM_ALL system/declarations.cpp)
weft_use_internals(weft_declarations)
add_library(weft_watched_blas OBJECT EXCLUDE_FROM_ALL system/watched_blas.cpp)
file(GLOB user_sources CONFIGURE_DEPENDS system/user/*.cpp)
add_library(weft_user OBJECT EXCLUDE_FROM_ALL ${user_sources})
target_link_libraries(weft_user PRIVATE weft::weft $<TARGET_NAME_IF_EXISTS:weft_mpi>)

option(WEFT_TEST_FULL "Run every suite whole, where by default the devices share the work" OFF)

# SHARE lists the settings that narrow a suite to its share of the work, and FULL_ONLY leaves the
# suite out. Neither has any effect with WEFT_TEST_FULL.
function(weft_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 suite FULL_ONLY "" "NEEDS;SETTINGS;SHARE;COMMAND")
  if(NOT WEFT_TEST_FULL)
    if(suite_FULL_ONLY)
      return()
    endif()
    list(APPEND suite_SETTINGS ${suite_SHARE})
  endif()
  list(JOIN suite_NEEDS "," needs)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/needs nothing,${needs} ${suite_COMMAND})
  set(settings
    WEFT_BUILD=${PROJECT_BINARY_DIR}
    WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache
    WEFT_INTERPRET=0  # most tests are small, and would otherwise leave the generated code untested
    CXX=${CMAKE_CXX_COMPILER}
    WEFT_EIGEN_DIR=${WEFT_EIGEN_DIR}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/numpy:${CMAKE_CURRENT_SOURCE_DIR}/system
    ${suite_SETTINGS})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${settings}")
endfunction()

set(unittest python3 -m unittest)
set(on_hip ${PROJECT_SOURCE_DIR}/scripts/on-hip)
set(bin ${PROJECT_BINARY_DIR}/bin)

# Optimising the kernels would take most of the time of the suites that use this.
set(quickly WEFT_CC=${CMAKE_CURRENT_SOURCE_DIR}/quick-cc WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache/quick)

# The CPU has its own schedules, so it runs every test. The two simulators split the tests, and so
# do the two stand-ins. Subgroups have 32 items on sim:32 and gfx1100, and 64 on the other two, so
# each test runs at both widths. A real GPU has no share, and runs everything.
set(first_half WEFT_TEST_SHARD=0/2 GTEST_SHARD_INDEX=0 GTEST_TOTAL_SHARDS=2)
set(second_half WEFT_TEST_SHARD=1/2 GTEST_SHARD_INDEX=1 GTEST_TOTAL_SHARDS=2)
set(sim32_tests ${first_half})
set(sim64_tests ${second_half})
set(gfx942_tests ${first_half})
set(gfx1100_tests ${second_half})

# Together these run every random round.
set(cpu_rounds WEFT_TEST_PART=0/2)
set(sim32_rounds WEFT_TEST_PART=1/4)
set(sim64_rounds WEFT_TEST_PART=3/4)
# Where rounds are slow, they run half of them.
set(cpu_slow_rounds WEFT_TEST_PART=0/4)
set(sim32_slow_rounds WEFT_TEST_PART=1/8)
set(sim64_slow_rounds WEFT_TEST_PART=3/8)
# The factorings are LAPACK's work, and the kernels around them need no optimising.
set(cpu_eigenvalues ${cpu_rounds} ${quickly} WEFT_INTERPRET=1)
set(cpu_linalg ${cpu_slow_rounds} ${quickly} WEFT_INTERPRET=1)
set(cpu_direct_solvers WEFT_TEST_PART=0/4 ${quickly} WEFT_INTERPRET=1)
set(sim32_direct_solvers WEFT_TEST_PART=1/4 ${quickly})

# Derivatives and exported modules are made before a schedule is chosen, so one device is enough
# for each of their tests.
set(cpu_graphs ${first_half} WEFT_TEST_PART=0/2 ${quickly} WEFT_INTERPRET=1)
set(sim32_graphs ${second_half} WEFT_TEST_PART=1/4)

# These cases check how Weft rewrites programs, and their large kernels would take the C compiler
# half of the CPU's time for all cases. So by default they have a suite that does not optimise.
set(rewriting RandomStencils.* RandomKernels.* KernelDerivatives.* KernelBatches.* *Grad.* Jacobian.* Vmap.*
              Liveness.* OpDef.* Lobpcg.*)
list(JOIN rewriting : rewriting)
weft_suite(cpu.rewriting SETTINGS WEFT_DEVICE=cpu SHARE ${quickly}
           COMMAND ${bin}/weft_tests --gtest_brief=1 --gtest_filter=${rewriting})
set(cpu_elsewhere :${rewriting})
# These cases check graphs and plans, and make only the usual kinds of kernel. The simulators run
# them, so by default the stand-in does not.
set(of_graphs *Grad.* Jacobian.* Vmap.* Liveness.* OpDef.* Lobpcg.* JitPlan.* StatementPlan.* Traffic.*)
list(JOIN of_graphs : of_graphs)
if(NOT WEFT_TEST_FULL)
  set(gfx942_elsewhere :${of_graphs})
  set(gfx1100_elsewhere :${of_graphs})
endif()
set(sim32_arrays ${quickly})
set(sim64_arrays ${quickly})

# The launch of 2^32 items takes half a minute, so it is a suite of its own.
function(weft_array_suites label)
  cmake_parse_arguments(PARSE_ARGV 1 device "" "" "NEEDS;SETTINGS;LAUNCHER")
  set(suite NEEDS ${device_NEEDS} SETTINGS ${device_SETTINGS}
            COMMAND ${device_LAUNCHER} ${bin}/weft_tests --gtest_brief=1)
  weft_suite(${label}.arrays SHARE ${${label}_tests} ${${label}_arrays} ${suite}
             --gtest_filter=-Kernel.CountsBeyond32Bits${${label}_elsewhere})
  if(label MATCHES "^(sim|gfx)")
    list(PREPEND suite FULL_ONLY)
  endif()
  weft_suite(${label}.large_launch ${suite} --gtest_filter=Kernel.CountsBeyond32Bits)
endfunction()

# The topics of tests/numpy, on one device.
function(weft_topic_suites label needs settings)
  if(settings MATCHES sim:)
    list(APPEND settings ${quickly})
    # The CPU runs the functions' C code, and the stand-in runs them and the factorings on the
    # GPU's schedules.
    set(covered_elsewhere FULL_ONLY)
  endif()
  set(by_numpy NEEDS ${needs} numpy SETTINGS ${settings})
  set(by_jax NEEDS ${needs} numpy jax SETTINGS ${settings})
  set(share SHARE ${${label}_tests} ${${label}_rounds})
  set(slow_share SHARE ${${label}_tests} ${${label}_slow_rounds})

  weft_suite(${label}.functions ${covered_elsewhere} ${by_numpy} COMMAND ${unittest} test_functions)
  weft_suite(${label}.special ${covered_elsewhere} ${by_jax} ${quickly} COMMAND ${unittest} test_special)
  foreach(topic formulas reductions text_and_files scans sorts indexing statistics assembling)
    weft_suite(${label}.${topic} ${by_numpy} ${share} COMMAND ${unittest} test_${topic})
  endforeach()
  foreach(topic products sparse krylov)
    weft_suite(${label}.${topic} ${by_jax} ${share} COMMAND ${unittest} test_${topic})
  endforeach()
  weft_suite(${label}.ndimage ${by_jax} ${quickly} SHARE ${${label}_slow_rounds} COMMAND ${unittest} test_ndimage.Values)
  weft_suite(${label}.ndimage_graphs ${covered_elsewhere} ${by_jax} ${quickly} COMMAND ${unittest}
             test_ndimage.Transformations)
  weft_suite(${label}.transforms ${by_numpy} ${slow_share} COMMAND ${unittest} test_transforms)
  weft_suite(${label}.programs ${by_jax} ${slow_share} COMMAND ${unittest} test_programs test_subscripts
             test_fused_transforms)

  # The rest add no kind of kernel, so one simulator is enough for them.
  if(settings MATCHES sim:64)
    return()
  endif()
  weft_suite(${label}.linalg ${covered_elsewhere} ${by_jax} SHARE ${${label}_linalg} COMMAND ${unittest} test_linalg)
  weft_suite(${label}.tridiagonal ${by_jax} SHARE ${${label}_direct_solvers} COMMAND ${unittest} test_direct_solvers.Tridiagonal)
  weft_suite(${label}.direct_solvers ${covered_elsewhere} ${by_jax} SHARE ${${label}_direct_solvers}
             COMMAND ${unittest} test_direct_solvers.Factors test_direct_solvers.Functions)
  foreach(topic cosine_transforms draws)
    weft_suite(${label}.${topic} ${by_jax} ${quickly} SHARE ${${label}_graphs} COMMAND ${unittest} test_${topic})
  endforeach()
  weft_suite(${label}.eigenvalues ${covered_elsewhere} ${by_jax} SHARE ${${label}_eigenvalues} COMMAND ${unittest} test_eigenvalues)
  weft_suite(${label}.nn ${by_jax} SHARE ${${label}_slow_rounds} COMMAND ${unittest} test_nn)
  foreach(topic export gradients factorisation_gradients)
    weft_suite(${label}.${topic} ${by_jax} SHARE ${${label}_graphs} COMMAND ${unittest} test_${topic})
  endforeach()
  foreach(topic slopes liveness batching)
    weft_suite(${label}.${topic} ${by_jax} ${quickly} SHARE ${${label}_graphs} COMMAND ${unittest} test_${topic})
  endforeach()
endfunction()

# One simulator hands MPI its own memory, and the other goes through pinned buffers.
set(sim64_mpi WEFT_MPI_GPU_AWARE=1)
# The example's restart takes three runs, so by default only the CPU and a real GPU make it.
if(NOT WEFT_TEST_FULL)
  set(sim32_sphere .ShallowWater)
endif()
foreach(device cpu sim:32 sim:64 gpu)
  string(REPLACE ":" "" label ${device})
  string(REGEX MATCH gpu needs ${device})
  weft_array_suites(${label} NEEDS ${needs} SETTINGS WEFT_DEVICE=${device})
  weft_topic_suites(${label} "${needs}" WEFT_DEVICE=${device})
  weft_suite(${label}.mpi NEEDS ${needs} mpi SETTINGS WEFT_DEVICE=${device} ${${label}_mpi}
             COMMAND mpirun -n 4 ${bin}/weft_mpi_tests --gtest_brief=1 --gtest_filter=-Large.*)

  set(on_device SETTINGS WEFT_DEVICE=${device})
  if(device STREQUAL sim:64)
    list(APPEND on_device FULL_ONLY)
  endif()
  weft_suite(${label}.processes NEEDS ${needs} ${on_device} COMMAND ${unittest} test_cache.KernelCache test_first_run.FirstRun test_profile test_examples test_unseen)
  weft_suite(${label}.checkpoints NEEDS ${needs} numpy ${on_device} WEFT_INTERPRET=1 COMMAND ${unittest} test_checkpoints)
  weft_suite(${label}.lifetime NEEDS ${needs} ${on_device} WEFT_INTERPRET=1 COMMAND ${unittest} test_lifetime)
  weft_suite(${label}.soak NEEDS ${needs} ${on_device} WEFT_INTERPRET=1 COMMAND ${bin}/weft_soak --operations 4000)
  weft_suite(${label}.demo NEEDS ${needs} scikit-image ${on_device} WEFT_INTERPRET=1 COMMAND ${unittest} test_demo test_turbulence test_molecules)
  weft_suite(${label}.sphere NEEDS ${needs} netcdf-part hdf5 scikit-image ${on_device} WEFT_INTERPRET=1 COMMAND ${unittest} test_shallow_water${${label}_sphere})
  weft_suite(${label}.netcdf NEEDS ${needs} netcdf-part ${on_device} WEFT_INTERPRET=1 COMMAND ${bin}/weft_netcdf_tests --gtest_brief=1)
  weft_suite(${label}.heat NEEDS ${needs} mpi ${on_device} COMMAND ${unittest} test_ranks)
  weft_suite(${label}.hdf5 NEEDS ${needs} hdf5 ${on_device} ${quickly} COMMAND ${bin}/weft_hdf5_tests --gtest_brief=1)
  weft_suite(${label}.h5py NEEDS ${needs} hdf5 numpy ${on_device} ${quickly} SHARE ${${label}_rounds} COMMAND ${unittest} test_hdf5)
  weft_suite(${label}.xla NEEDS ${needs} pjrt ${on_device} COMMAND ${bin}/weft_xla_tests --gtest_brief=1)
  weft_suite(${label}.dlpack NEEDS ${needs} dlpack ${on_device} COMMAND ${bin}/weft_dlpack_tests --gtest_brief=1)
  weft_suite(${label}.eigen NEEDS ${needs} eigen ${on_device} COMMAND ${bin}/weft_eigen_tests --gtest_brief=1)
endforeach()

# A solve compiles many small kernels of the usual kinds, so by default a simulator and the stand-in
# run only the solves of a batch.
set(solvers COMMAND ${bin}/weft_krylov_tests --gtest_brief=1)
weft_suite(cpu.solvers SETTINGS WEFT_DEVICE=cpu ${quickly} ${solvers})
weft_suite(sim64.solvers SETTINGS WEFT_DEVICE=sim:64 ${quickly} SHARE GTEST_FILTER=*Replicas* ${solvers})
weft_suite(gfx942.solvers NEEDS stand-in SHARE GTEST_FILTER=*Replicas*
           COMMAND ${on_hip} gfx942 ${bin}/weft_krylov_tests --gtest_brief=1)
weft_suite(gpu.solvers NEEDS gpu SETTINGS WEFT_DEVICE=gpu ${solvers})

# Multigrid adds no kind of kernel, so the CPU runs its tests, and a simulator only those of tracing.
set(multigrid COMMAND ${bin}/weft_multigrid_tests --gtest_brief=1)
weft_suite(cpu.multigrid SETTINGS WEFT_DEVICE=cpu ${quickly} ${multigrid})
weft_suite(sim32.multigrid SETTINGS WEFT_DEVICE=sim:32 ${quickly} SHARE GTEST_FILTER=*Traced* ${multigrid})
weft_suite(gpu.multigrid NEEDS gpu SETTINGS WEFT_DEVICE=gpu WEFT_TEST_SIDE=1024 ${multigrid})

# These run on sim:64 again, and also put every kernel through NVRTC. The `corpus` suite is their
# short form.
if(WEFT_TEST_FULL)
  set(crossing WEFT_DEVICE=sim:64 WEFT_CROSS_COMPILE=sm_90)
  weft_array_suites(cross NEEDS vendors SETTINGS ${crossing})
  weft_topic_suites(cross vendors "${crossing}")
endif()

# These run on the stand-in for AMD's GPUs. Arguments other than TOPICS go to `weft_suite`.
function(weft_hip_topics target)
  cmake_parse_arguments(PARSE_ARGV 1 hip "" "" TOPICS)
  foreach(topic ${hip_TOPICS})
    weft_suite(${target}.${topic} ${hip_UNPARSED_ARGUMENTS} NEEDS stand-in numpy jax
               COMMAND ${on_hip} ${target} ${unittest} test_${topic})
  endforeach()
endfunction()
# The simulators cover the schedules, so by default only the topics that call AMD's libraries run.
weft_hip_topics(gfx942 SHARE ${gfx942_tests} TOPICS functions)
weft_hip_topics(gfx1100 SHARE ${gfx1100_tests} TOPICS functions)
weft_hip_topics(gfx942 SHARE WEFT_TEST_PART=0/8 TOPICS products)
weft_hip_topics(gfx942 SHARE WEFT_TEST_PART=0/16 TOPICS linalg)
weft_hip_topics(gfx1100 SHARE WEFT_TEST_PART=1/16 TOPICS transforms)
weft_hip_topics(gfx942 FULL_ONLY TOPICS reductions scans sorts programs slopes special)
weft_hip_topics(gfx1100 FULL_ONLY TOPICS reductions scans sorts formulas indexing statistics sparse)
foreach(target gfx942 gfx1100)
  weft_array_suites(${target} NEEDS stand-in LAUNCHER ${on_hip} ${target})
endforeach()
weft_suite(gfx942.check NEEDS stand-in COMMAND ${on_hip} gfx942 ${bin}/weft check)
weft_suite(gfx1100.check FULL_ONLY NEEDS stand-in COMMAND ${on_hip} gfx1100 ${bin}/weft check)
weft_suite(gfx942.replays NEEDS stand-in SETTINGS WEFT_REPLAY=2
           COMMAND ${on_hip} gfx942 ${bin}/weft_tests --gtest_brief=1 --gtest_filter=*Replay*:Jit*)
weft_suite(gfx942.report NEEDS stand-in COMMAND ${unittest} test_check.OnHip)
# These compile their kernels.
set_tests_properties(gfx942.replays PROPERTIES DEPENDS gfx942.arrays)
set_tests_properties(gfx942.report PROPERTIES DEPENDS gfx942.check)
foreach(rocm 6 7)
  weft_suite(rocm${rocm}.host_path NEEDS stand-in SETTINGS WEFT_DEFER_LAUNCHES=0
             COMMAND ${on_hip} --rocm ${rocm} --memory 256 gfx942:sramecc+:xnack-,gfx1100 ${bin}/weft_hip_tests --gtest_brief=1)
endforeach()
weft_suite(rocm7.check NEEDS stand-in rocm7 COMMAND ${on_hip} --rocm 7 gfx942 ${bin}/weft check)
weft_suite(rocm7.functions NEEDS stand-in rocm7 numpy
           COMMAND ${on_hip} --rocm 7 gfx942 ${unittest} test_functions.Functions.test_floats_at_hard_arguments)
weft_suite(rocm7.current_device NEEDS stand-in mpi
           COMMAND ${on_hip} --rocm 7 gfx942,gfx942 mpirun -n 2 ${bin}/weft_mpi_hip_tests --gtest_brief=1)

foreach(device cpu sim:32 sim:64)
  string(REPLACE ":" "" label ${device})
  weft_suite(${label}.layouts SETTINGS WEFT_DEVICE=${device} COMMAND ${bin}/weft_layouts --small --cases 40)
endforeach()
weft_suite(cache NEEDS mounts SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_cache.OtherMachine test_cache.FileSystems)
weft_suite(first_run COMMAND ${unittest} test_first_run.OnTheHost)
weft_suite(cpu.interpreted NEEDS numpy jax SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_interpreted)
# Each failed call takes a process of its own, which is twenty times slower under a sanitizer.
if(WEFT_SANITIZE)
  set(fewer_failures GTEST_FILTER=-Failures.ACallThatFails*:Failures.AfterAFatalOne*)
endif()
weft_suite(failures SETTINGS WEFT_DEVICE=sim:32 WEFT_DEFER_LAUNCHES=0 SHARE ${fewer_failures} COMMAND ${bin}/weft_failures)
weft_suite(gpu.layouts NEEDS gpu SETTINGS WEFT_DEVICE=gpu COMMAND ${bin}/weft_layouts --cases 40)
weft_suite(mpi_large NEEDS mpi SETTINGS WEFT_DEVICE=cpu COMMAND mpirun -n 2 ${bin}/weft_mpi_tests --gtest_filter=Large.AreSent)
weft_suite(gpu.mpi_large NEEDS gpu large mpi SETTINGS WEFT_DEVICE=gpu COMMAND mpirun -n 2 ${bin}/weft_mpi_tests --gtest_filter=Large.*)
weft_suite(neighbours NEEDS numpy jax hdf5 netcdf-part mpi pjrt dlpack interop stand-in SETTINGS WEFT_DEVICE=sim:32 COMMAND ${unittest} test_neighbours)
weft_suite(gpu.tensors NEEDS gpu pytorch interop SETTINGS WEFT_DEVICE=gpu COMMAND ${unittest} test_tensors)
weft_suite(vendors NEEDS vendors COMMAND ${unittest} test_vendors)
weft_suite(rocm_versions NEEDS vendors rocm6.1 rocm7 COMMAND ${unittest} test_rocm_versions)
weft_suite(corpus NEEDS vendors SETTINGS ${quickly} COMMAND ${unittest} test_corpus)
weft_suite(generated_code NEEDS vendors SHARE WEFT_TEST_TARGETS=gfx942 COMMAND ${unittest} test_generated_code)
foreach(device cpu sim:32 gpu)
  string(REPLACE ":" "" label ${device})
  string(REGEX MATCH gpu needs ${device})
  weft_suite(${label}.pictures NEEDS ${needs} numpy pillow SETTINGS WEFT_DEVICE=${device} ${quickly} COMMAND ${unittest} test_pictures)
endforeach()
# Files are decoded on the host, so one device is enough for the comparison with xarray.
weft_suite(cpu.xarray NEEDS numpy netcdf SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_netcdf)
weft_suite(gpu.xarray NEEDS gpu numpy netcdf SETTINGS WEFT_DEVICE=gpu COMMAND ${unittest} test_netcdf)
weft_suite(show NEEDS numpy pillow COMMAND ${unittest} test_show.NumpyFiles)
weft_suite(show.parts NEEDS numpy pillow hdf5 netcdf COMMAND ${unittest} test_show.Parts)
weft_suite(check SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_check.OnTheHost)
weft_suite(gpu.pytorch NEEDS gpu numpy jax pytorch SETTINGS WEFT_DEVICE=gpu COMMAND ${unittest} test_pytorch)
weft_suite(gpu.native NEEDS gpu nvcc COMMAND ${bin}/native)
weft_suite(gpu.large NEEDS gpu large SETTINGS WEFT_DEVICE=gpu COMMAND $<TARGET_FILE:weft_large_tests>)
set_tests_properties(gpu.large gpu.layouts gpu.mpi_large PROPERTIES RUN_SERIAL ON)
weft_suite(machine COMMAND ${unittest} test_machine)
weft_suite(surroundings SETTINGS WEFT_DEVICE=cpu
           COMMAND ${unittest} test_surroundings.Modes test_surroundings.Pinning test_surroundings.OpenBlas)
weft_suite(surroundings.cgroups NEEDS mounts SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_surroundings.Cgroups)
weft_suite(surroundings.openblas NEEDS openblas-builds SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_surroundings.OtherBuilds)
weft_suite(serial_blas NEEDS serial-blas numpy jax SETTINGS WEFT_DEVICE=cpu SHARE WEFT_TEST_PART=0/8 ${quickly} COMMAND ${unittest} test_linalg)
set_tests_properties(serial_blas PROPERTIES DEPENDS cpu.linalg)  # which compiles its kernels
weft_suite(project COMMAND ${unittest} test_project test_manual)
weft_suite(eigen_messages NEEDS eigen SETTINGS WEFT_DEVICE=cpu COMMAND ${unittest} test_eigen)
function(weft_package_suite name needs compiler)
  list(TRANSFORM ARGN PREPEND test_packages. OUTPUT_VARIABLE classes)
  weft_suite(${name} NEEDS ${needs} COMMAND ${unittest} ${classes}
             SETTINGS WEFT_DEVICE=cpu CXX=${compiler} WEFT_PJRT_INCLUDE_DIR=${WEFT_PJRT_INCLUDE_DIR})
endfunction()
set(clang ${WEFT_EXTRAS}/clang/bin/clang++-22)
weft_package_suite(packages "" ${CMAKE_CXX_COMPILER} Tarball Installing Embedding)
weft_package_suite(packages.deb dpkg ${CMAKE_CXX_COMPILER} Deb)
weft_package_suite(packages.parts "hdf5;mpi;netcdf;pjrt" ${CMAKE_CXX_COMPILER} Parts)
if(WEFT_TEST_FULL)
  weft_package_suite(packages.clang "clang;dpkg;hdf5;mpi;netcdf;pjrt" ${clang} Tarball Deb Fetching)
endif()
weft_suite(headers NEEDS clang hdf5 mpi netcdf pjrt dlpack eigen SETTINGS WEFT_CLANG=${clang} COMMAND ${unittest} test_headers)
weft_suite(benchmark NEEDS numpy jax SETTINGS WEFT_DEVICE=sim:32 COMMAND ${unittest} test_benchmark)

# The longest suites start first, so that no processor waits for one of them at the end.
set_tests_properties(cpu.arrays gfx942.arrays gfx1100.arrays gfx942.linalg corpus generated_code headers project
                     rocm_versions PROPERTIES COST 100)
