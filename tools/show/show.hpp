// `weft show`: lists a file's arrays, and draws one.
#pragma once

#include <array>
#include <functional>
#include <string>

#include "weft/detail/entries.hpp"
#include "weft/picture.hpp"

namespace weft::show {

/// The words of the command line. One that was not given is empty.
struct Options {
  /// In the order in which `weft` passes them to `weft-show`.
  std::array<std::string*, 7> words() {
    return {&file, &name, &output, &vmin, &vmax, &cmap, &origin};
  }
  PictureOptions picture() const;

  std::string file, name, output, vmin, vmax, cmap, origin;
};

enum class Format : std::uint8_t { numpy, market, hdf5, netcdf };

/// Looks at the file's content, and at its name where formats begin alike.
Format format_of(const std::string& path);

// Each of these returns the exit status.

/// Shows a file of any format. For HDF5 and NetCDF, this process becomes `weft-show`.
int show_file(Options options);
int show_entries(detail::EntryReader& file, const Options& options);
int show_market(const Options& options);
/// Prints the message of any exception, safely.
int reporting_errors(const std::function<int()>& work);

[[noreturn]] void refuse_absent_part(const std::string& path, Format format);

}  // namespace weft::show
