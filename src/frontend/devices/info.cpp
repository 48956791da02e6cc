// What Weft finds on this machine.
#include "frontend/devices/info.hpp"

#include "device/driver/gpu/vendor_api.hpp"
#include "device/runtime/context.hpp"
#include "device/vendor/calls.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/disk_cache.hpp"

namespace weft {
namespace detail {
namespace {

std::string guarded_row(const std::string& label, const std::function<std::string()>& value) {
  try {
    return info_row(label, value());
  } catch (const std::exception& error) {
    return info_row(label, error.what());
  }
}

InfoPart single_row(const std::string& label, std::function<std::string()> value) {
  return {label, [label, value = std::move(value)] { return guarded_row(label, value); }};
}

std::string describe(const LibraryStatus& status) {
  return text("{}, {}", status.version, status.path);
}

std::string describe(Device device) {
  const DeviceInfo& info = context_of(device).driver().info();
  const std::string lanes =
      device.is_cpu() ? text("{} vector math functions", info.target.vector_functions.size())
                      : text("subgroups of {}", info.target.subgroup_width);
  return text("{}, {}, {}, {}", info.model, info.target.architecture, lanes,
              byte_text(info.total_memory));
}

InfoPart compiler_row(const std::string& label, Dialect dialect) {
  return single_row(label, [dialect] { return describe(compiler_for(dialect).status()); });
}

InfoPart library_row(const std::string& label, Service service, Backend backend) {
  return single_row(label, [=] { return describe(library_status(service, backend)); });
}

InfoPart vendor_rows(const std::string& label, Backend backend) {
  const auto library = [backend] {
    const VendorApi& api = vendor_api(backend);
    return describe(api.status) + (api.devices > 0 ? "" : "; no device: " + api.no_device_reason);
  };
  return {label, [=] {
            std::string rows = guarded_row(label, library);
            for (int ordinal = 0; ordinal < gpu_count(backend); ++ordinal) {
              const Device gpu(backend, ordinal);
              rows += guarded_row(gpu.name(), [gpu] { return describe(gpu); });
            }
            return rows;
          }};
}

std::string setting_rows() {
  std::string rows;
  for (const std::string& line : describe_settings()) rows += info_row("setting", line);
  return rows;
}

}  // namespace

std::string info_row(const std::string& label, const std::string& value) {
  return text("{:<16}{}\n", label, value);
}

std::vector<InfoPart> info_parts() {
  return {
      single_row("Weft", [] { return WEFT_VERSION; }),
      {"setting", setting_rows},
      single_row("default device", [] { return default_device().name(); }),
      single_row("kernel cache", cache_folder),
      single_row("cpu", [] { return describe(cpu()); }),
      compiler_row("C compiler", Dialect::c),
      library_row("FFTW", Service::transforms, Backend::cpu),
      library_row("BLAS, LAPACK", Service::factorings, Backend::cpu),
      vendor_rows("CUDA driver", Backend::cuda),
      compiler_row("NVRTC", Dialect::cuda),
      library_row("cuFFT", Service::transforms, Backend::cuda),
      library_row("cuBLAS", Service::products, Backend::cuda),
      library_row("cuSOLVER", Service::factorings, Backend::cuda),
      library_row("cuDNN", Service::correlations, Backend::cuda),
      vendor_rows("HIP runtime", Backend::hip),
      compiler_row("hipRTC", Dialect::hip),
      library_row("hipFFT", Service::transforms, Backend::hip),
      library_row("hipBLAS", Service::products, Backend::hip),
      library_row("hipSOLVER", Service::factorings, Backend::hip),
  };
}

}  // namespace detail

std::string version_info() {
  std::string rows;
  for (const detail::InfoPart& part : detail::info_parts()) rows += part.describe();
  return rows;
}

}  // namespace weft
