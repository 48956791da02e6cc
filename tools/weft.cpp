// The `weft` command.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "check.hpp"
#include "frontend/devices/info.hpp"
#include "info.hpp"
#include "show/show.hpp"
#include "support/text.hpp"
#include "toolchain/disk_cache.hpp"

namespace {

void show_cache() {
  using namespace weft::detail;
  const std::string folder = cache_folder();
  const CacheSize size = cache_size(folder);
  const bool is_writable = access(folder.c_str(), W_OK) == 0;
  std::cout << info_row("folder", folder + (is_writable ? "" : " (read-only)"))
            << info_row("kernels", text("{} of {}", size.entries, cache_bounds.entries))
            << info_row("size",
                        text("{} of {}", byte_text(size.bytes), byte_text(cache_bounds.bytes)));
}

CLI::App* add_show(CLI::App& app, weft::show::Options& options) {
  CLI::App* show = app.add_subcommand("show", "List a file's arrays, and draw one.");
  show->add_option("file", options.file, "A .npy, .npz, Matrix Market, HDF5 or NetCDF file")
      ->required();
  show->add_option("name", options.name, "An array or a group, or a slice such as 'u[3, :, :]'");
  CLI::Option* output =
      show->add_option("-o,--output", options.output, "Draw the array in this .png file")
          ->type_name("FILE");
  show->add_option("--vmin", options.vmin, "The value at the bottom of the colour bar")
      ->check(CLI::Number)
      ->needs(output);
  show->add_option("--vmax", options.vmax, "The value at its top")
      ->check(CLI::Number)
      ->needs(output);
  show->add_option("--cmap", options.cmap, "The colour map")
      ->check(CLI::IsMember({"sequential", "diverging", "grey", "gray"}))
      ->needs(output);
  show->add_option("--origin", options.origin, "Where row 0 is drawn")
      ->check(CLI::IsMember({"upper", "lower"}))
      ->needs(output);
  return show;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Weft, a C++20 array library for GPUs.", "weft");
  app.set_version_flag("--version", WEFT_VERSION);
  app.require_subcommand(1);
  app.add_subcommand("info", "Show the devices, and the libraries that were found or not.")
      ->callback(weft::print_info);
  weft::check::Options options;
  CLI::App* check =
      app.add_subcommand("check", "Test a device, from allocation up to its libraries.");
  check->add_option("device", options.device, "Such as hip:0; by default, the default device");
  check->add_option("--report", options.report, "Save all that a bug report needs in this file")
      ->type_name("FILE");
  check->add_option("--timeout", options.timeout_seconds, "Give up on a stage after this long")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 1000000))
      ->capture_default_str();
  CLI::App* cache =
      app.add_subcommand("cache", "Show the kernel cache's folder and size.")->callback(show_cache);
  cache->add_subcommand("clear", "Remove all kernels from it first.")->callback([] {
    weft::detail::clear_cache(weft::detail::cache_folder());
  });
  weft::show::Options to_show;
  const CLI::App* show = add_show(app, to_show);
  CLI11_PARSE(app, argc, argv);
  if (show->parsed())
    return weft::show::reporting_errors([&] { return weft::show::show_file(to_show); });
  return check->parsed() && !weft::check::check_device(options) ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << "weft: " << error.what() << '\n';
  return 1;
}
