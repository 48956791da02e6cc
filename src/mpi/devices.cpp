// Which GPU a rank takes, and whether MPI can read its memory.
#include <dlfcn.h>

#include "base/settings.hpp"
#include "mpi/ranks.hpp"

namespace weft::mpi {
namespace {

/// Open MPI and MPICH answer through extensions that not every build has.
bool answers_yes(const char* query) {
  const auto ask = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, query));
  return ask != nullptr && ask() == 1;
}

/// Open MPI 4 answers for its build, even where this setting is off, as it is in conda-forge's.
bool has_cuda_switched_off() {
  const auto* is_on = static_cast<const bool*>(dlsym(RTLD_DEFAULT, "opal_cuda_support"));
  return is_on != nullptr && !*is_on;
}

}  // namespace

Device local_device(MPI_Comm comm) {
  const detail::mpi::Ranks ranks(comm, "mpi::local_device");
  MPI_Comm node = MPI_COMM_NULL;
  detail::mpi::check(
      MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, ranks.own, MPI_INFO_NULL, &node),
      ranks.operation);
  int on_node = 0;
  MPI_Comm_rank(node, &on_node);
  MPI_Comm_free(&node);

  if (const auto named = detail::setting(detail::Knob::device);
      named && device(*named).name() == *named)
    return device(*named);
  const std::vector<Device> all = devices();
  return all.size() == 1 ? cpu() : all[on_node % (all.size() - 1)];
}

bool is_gpu_aware(Device device) {
  if (device.is_cpu()) return true;
  if (const auto chosen = detail::integer_setting(detail::Knob::mpi_gpu_aware)) return chosen == 1;
  if (device.backend() == Backend::sim) return false;
  // Cray's MPICH has no query, and does not start if it lacks what this variable asks for.
  const detail::mpi::Ranks running(MPI_COMM_SELF, "mpi::is_gpu_aware");
  static const bool is_cray = [] {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    return std::string_view(version.data()).find("CRAY MPICH") != std::string_view::npos;
  }();
  if (is_cray) return detail::setting("MPICH_GPU_SUPPORT_ENABLED") == "1";
  static const bool reads_cuda = answers_yes("MPIX_Query_cuda_support") && !has_cuda_switched_off();
  static const bool reads_hip =
      answers_yes("MPIX_Query_rocm_support") || answers_yes("MPIX_Query_hip_support");
  return device.backend() == Backend::cuda ? reads_cuda
                                           : device.backend() == Backend::hip && reads_hip;
}

}  // namespace weft::mpi
