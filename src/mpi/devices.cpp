// Which GPU a rank takes, and whether MPI can read its memory.
#include <dlfcn.h>

#include <charconv>

#include "device/runtime/context.hpp"
#include "mpi/ranks.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::mpi {
namespace {

/// Open MPI and MPICH report GPU support through extensions that not every build has.
bool answers_yes(const char* query) {
  const auto ask = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, query));
  return ask != nullptr && ask() == 1;
}

/// Open MPI 4 reports how it was built, even if this setting is off, as it is in conda-forge's.
bool has_cuda_switched_off() {
  const auto* is_on = static_cast<const bool*>(dlsym(RTLD_DEFAULT, "opal_cuda_support"));
  return is_on != nullptr && !*is_on;
}

/// A launcher that runs under Slurm inherits Slurm's variable, which then numbers the launcher's
/// own daemons. So that variable comes last.
constexpr std::array local_rank_variables{
    "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID",        "SLURM_LOCALID"};

/// This process's number among the ranks of its node, which is 0 if no launcher started it.
int launchers_local_rank() {
  for (const char* name : local_rank_variables) {
    const std::optional<std::string> value = detail::setting(name);
    if (!value) continue;
    int rank = -1;
    const char* end = value->data() + value->size();
    if (std::from_chars(value->data(), end, rank).ptr == end && rank >= 0) return rank;
    throw Error(detail::text("mpi::local_device: {} is \"{}\", which is no rank.", name, *value));
  }
  if (!detail::setting("PMI_RANK") && !detail::setting("PMIX_RANK")) return 0;
  throw Error(
      "mpi::local_device: the launcher does not say which rank of its node this is. Call "
      "mpi::local_device(comm) after MPI_Init, or set WEFT_DEVICE for each rank.");
}

/// `local_rank` is called only if there are several GPUs to choose from.
Device device_of(detail::Callback<int()> local_rank) {
  if (const auto named = detail::setting(detail::Setting::device);
      named && device(*named).name() == *named)
    return device(*named);
  const std::vector<Device> all = devices();  // the GPUs, and then the CPU
  const std::size_t gpus = all.size() - 1;
  return all[gpus <= 1 ? 0 : local_rank() % gpus];
}

}  // namespace

Device local_device() {
  return device_of([] { return launchers_local_rank(); });
}

Device use_local_device() {
  const Device own = local_device();
  set_default_device(own);
  detail::context_of(own).driver().make_current();
  return own;
}

Device local_device(MPI_Comm comm) {
  const detail::mpi::Ranks ranks(comm, "mpi::local_device");
  MPI_Comm node = MPI_COMM_NULL;
  detail::mpi::check(
      MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, ranks.own, MPI_INFO_NULL, &node),
      ranks.operation);
  int on_node = 0;
  MPI_Comm_rank(node, &on_node);
  MPI_Comm_free(&node);
  return device_of([&] { return on_node; });
}

bool is_gpu_aware(Device device) {
  if (device.is_cpu()) return true;
  if (const auto chosen = detail::integer_setting(detail::Setting::mpi_gpu_aware))
    return chosen == 1;
  if (device.backend() == Backend::sim) return false;
  // Cray's MPICH has no query, but it fails to start if it lacks what its variable asks for.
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
