// Checks the command line, and hands the file to the reader of its format.
#include "show.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "io/picture/picture.hpp"
#include "lines.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "weft/io.hpp"

namespace weft::show {
namespace {

namespace fs = std::filesystem;

/// The signature is at the start, or after a user's block of 512 bytes, or 1,024, and so on.
bool has_hdf5_signature(detail::File& file) {
  constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
  for (std::int64_t at = 0; at + std::ssize(signature) <= file.size();
       at = std::max<std::int64_t>(512, 2 * at)) {
    file.seek(at);
    if (file.read(signature.size()) == signature) return true;
  }
  return false;
}

/// `weft` must start where the libraries of HDF5 and NetCDF are absent, so it does not link them.
[[noreturn]] void become_sibling(Options options, Format format) {
  std::string program = fs::read_symlink("/proc/self/exe").replace_filename("weft-show");
  std::vector<char*> arguments{program.data()};
  for (std::string* word : options.words()) arguments.push_back(word->data());
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  if (errno == ENOENT) refuse_absent_part(options.file, format);
  throw IoError(text("cannot run \"{}\": {}.", program, detail::error_text(errno)));
}

}  // namespace

PictureOptions Options::picture() const {
  const auto limit = [](const std::string& word) {
    return word.empty() ? std::nullopt : std::optional(std::strtod(word.c_str(), nullptr));
  };
  return {.vmin = limit(vmin),
          .vmax = limit(vmax),
          .cmap = cmap == "diverging"      ? Colormap::diverging
                  : cmap.starts_with("gr") ? Colormap::grey
                                           : Colormap::sequential,
          .origin = origin == "lower" ? Origin::lower : Origin::upper};
}

Format format_of(const std::string& path) {
  detail::File file = detail::File::open_to_read(path);
  const std::string start = file.read(std::min<std::int64_t>(file.size(), 6));
  if (start.starts_with("PK") || start == "\x93NUMPY") return Format::numpy;
  if (start.starts_with("CDF")) return Format::netcdf;
  std::string name = fs::path(path).filename();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto ends_in = [&](auto... endings) { return (name.ends_with(endings) || ...); };
  if (has_hdf5_signature(file))
    return ends_in(".nc", ".nc4", ".cdf", ".netcdf") ? Format::netcdf : Format::hdf5;
  // NumPy's reader says what any other file is.
  return start == "%%Matr" || ends_in(".mtx", ".mtx.gz") ? Format::market : Format::numpy;
}

void refuse_absent_part(const std::string& path, Format format) {
  const bool is_hdf5 = format == Format::hdf5;
  throw Unsupported(text(
      "cannot show \"{}\": it is {} file, and this installation lacks the part weft::{}. Install "
      "that part, or install {} and build Weft again.",
      path, is_hdf5 ? "an HDF5" : "a NetCDF", is_hdf5 ? "hdf5" : "netcdf",
      is_hdf5 ? "libhdf5-dev" : "libnetcdf-dev"));
}

int reporting_errors(const std::function<int()>& work) try {
  const int status = work();
  if (!std::cout.flush()) throw IoError("cannot write to standard output.");
  return status;
} catch (const std::exception& error) {
  std::cerr << "weft: " << printable(error.what()) << '\n';
  return 1;
}

int show_file(Options options) {
  const Format format = format_of(options.file);
  if (!options.output.empty()) {
    detail::check_picture_name(options.output);
    std::error_code ignored;
    if (fs::equivalent(options.file, options.output, ignored))
      throw IoError(text("cannot write \"{}\": it is the file to show.", options.output));
  }
  if (format == Format::numpy) return show_entries(*detail::open_entries(options.file), options);
  if (format == Format::market) return show_market(options);
  become_sibling(std::move(options), format);
}

}  // namespace weft::show
