// Writes an array as a PNG picture, with libpng.
#include "picture.hpp"

#include <png.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <iostream>

namespace demo {
namespace {

using namespace weft;
namespace fs = std::filesystem;

struct PngWriter {
  static void fail(png_structp, const char* message) {
    throw IoError(errno != 0 ? std::strerror(errno) : message);
  }
  static void warn(png_structp, const char* message) { std::cerr << "libpng: " << message << '\n'; }
  ~PngWriter() { png_destroy_write_struct(&png, &info); }

  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, warn);
  png_infop info = png_create_info_struct(png);
};

/// `samples` has the axes (y, x, channel).
void encode(std::FILE* file, const Array<std::uint16_t>& samples, const PictureFormat& format) {
  const std::uint16_t* sample = samples.data();
  errno = 0;
  const PngWriter writer;
  const auto& [png, info] = writer;
  constexpr int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                           PNG_COLOR_TYPE_RGBA};
  png_init_io(png, file);
  png_set_IHDR(png, info, samples.shape(1), samples.shape(0), format.depth,
               types[samples.shape(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  // A profile that PNG forbids, such as one for colour in a grey picture, is only a warning.
  png_set_benign_errors(png, 1);
  png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
  if (!format.profile.empty()) {
    png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, format.profile.data(),
                 format.profile.size());
  }
  if (const auto [x, y, is_metric] = format.resolution; x > 0 && y > 0)
    png_set_pHYs(png, info, x, y, is_metric ? PNG_RESOLUTION_METER : PNG_RESOLUTION_UNKNOWN);
  png_write_info(png, info);
  for (const auto& [name, data] : format.colour_chunks)
    png_write_chunk(png, reinterpret_cast<png_const_bytep>(name.c_str()), data.data(), data.size());

  std::vector<png_byte> row(png_get_rowbytes(png, info));
  for (std::int64_t y = 0; y < samples.shape(0); ++y) {
    for (std::size_t at = 0; at < row.size(); at += format.depth / 8) {
      if (format.depth == 16) png_save_uint_16(&row[at], *sample++);
      else row[at] = *sample++;
    }
    png_write_row(png, row.data());
  }
  png_write_end(png, nullptr);
}

}  // namespace

void write_picture(const std::string& path, const Expr<double>& planes,
                   const PictureFormat& format) {
  const double white = (1 << format.depth) - 1;
  const Array<std::uint16_t> samples =
      cast<std::uint16_t>(round(white * clip(permute(planes, {1, 2, 0}), 0, 1))).to(cpu());

  const fs::path target = fs::weakly_canonical(path);  // a symbolic link stays a link
  const fs::path temporary = target.parent_path() / (".picture-" + std::to_string(getpid()));
  const auto check = [](bool is_done) {
    if (!is_done) throw IoError(std::strerror(errno));
  };
  try {
    const bool exists = fs::exists(target);
    if (exists && !fs::is_regular_file(target)) throw IoError("it is not a regular file");
    check(!exists || access(target.c_str(), W_OK) == 0);
    unlink(temporary.c_str());  // a killed process with the same number may have left it
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(temporary.c_str(), "wbx"),
                                                               std::fclose);
    check(file != nullptr);
    if (exists) fs::permissions(temporary, fs::status(target).permissions());
    encode(file.get(), samples, format);
    check(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0);
    fs::rename(temporary, target);
  } catch (const std::exception& error) {
    unlink(temporary.c_str());
    throw IoError("cannot write \"" + path + "\": " + error.what() + ".");
  }
}

}  // namespace demo
