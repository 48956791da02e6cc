// The denoiser's arguments, files and progress bar.
#include "demo_io.hpp"

#include <stb/stb_image.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>

#include "picture.hpp"

namespace demo {
namespace {

using namespace weft;
namespace fs = std::filesystem;

constexpr const char* usage =
    "usage: denoise [INPUT.png|INPUT.npy] [OUTPUT]; it writes OUTPUT.npy and OUTPUT.png";

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

Array<float> noisy_shapes() {
  constexpr int size = 768;
  const Array<float> x = linspace<float>(-1, 1, size);
  const View<const float> y = x(all(), newaxis);
  const Expr<float> disc = cast<float>(hypot(x + 0.3, y + 0.3) < 0.45);
  const Expr<float> box = cast<float>(maximum(abs(x - 0.3), abs(y - 0.3)) < 0.4);
  std::mt19937 engine(1);
  std::normal_distribution<float> normal(0, 0.1F);
  std::vector<float> noise(std::size_t{size} * size);
  for (float& value : noise) value = normal(engine);
  return 0.2 + 0.1 * x + 0.4 * disc + 0.25 * box + array(noise, {1, size, size});
}

/// Scales the data to [0, 1], so that its units and offset cost no precision as float.
void take_scaled(const Expr<double>& planes, Job& job) {
  job.low = min(planes).item();
  job.spread = max(planes).item() - job.low;
  if (!std::isfinite(job.spread)) throw Error("the input holds NaN or infinite values.");
  job.channels = cast<float>((planes - job.low) / (job.spread > 0 ? job.spread : 1));
}

void read_picture(const std::string& path, Job& job) {
  if (!fs::is_regular_file(path))
    throw IoError("cannot read \"" + path + "\": there is no such file.");
  int width = 0;
  int height = 0;
  int count = 0;
  const std::unique_ptr<std::uint16_t, void (*)(void*)> pixels(
      stbi_load_16(path.c_str(), &width, &height, &count, 0), stbi_image_free);
  if (!pixels)
    throw IoError("cannot read \"" + path + "\" as a picture: " + stbi_failure_reason() + ".");
  const Array<std::uint16_t> planes =
      permute(wrap(pixels.get(), {height, width, count}), {2, 0, 1}).to(default_device());
  const int colours = count >= 3 ? 3 : 1;
  take_scaled(planes(range(colours)) / 65535.0, job);
  job.alpha = cast<float>(planes(range(colours, none))) / 65535;
}

void read_field(const std::string& path, Job& job) {
  Array<double> field = load<double>(path);
  const bool has_colour = field.rank() == 3 && (field.shape(2) == 1 || field.shape(2) == 3);
  if ((field.rank() != 2 && !has_colour) || field.size() == 0) {
    throw ShapeError("\"" + path + "\" has the shape " + to_string(field.shape()) +
                     "; it must be (height, width) or (height, width, 3), and not empty.");
  }
  take_scaled(has_colour ? permute(field, {2, 0, 1}) : field(newaxis), job);
  job.is_picture = false;
}

}  // namespace

Job read_job(const std::vector<std::string>& arguments) {
  if (arguments.size() > 2 ||
      std::ranges::any_of(arguments, [](const std::string& word) { return word.starts_with('-'); }))
    throw Error(usage);
  Job job;
  fs::path output = arguments.size() == 2 ? arguments[1] : "denoised";
  if (fs::is_directory(output) && arguments.size() == 2) output /= "denoised";
  if (extension_of(output) == ".png" || extension_of(output) == ".npy") output.replace_extension();
  if (!fs::is_directory(fs::absolute(output).parent_path()))
    throw IoError("there is no folder \"" + output.parent_path().string() + "\".");
  job.output = output;
  if (arguments.empty()) {
    take_scaled(noisy_shapes(), job);
    return job;
  }
  std::error_code absent;
  if (fs::equivalent(arguments[0], job.output + ".npy", absent) ||
      fs::equivalent(arguments[0], job.output + ".png", absent)) {
    throw IoError("the output would replace the input \"" + arguments[0] +
                  "\"; name another OUTPUT.");
  }
  (extension_of(arguments[0]) == ".npy" ? read_field : read_picture)(arguments[0], job);
  return job;
}

void write_results(const Job& job, const Array<float>& result) {
  const Expr<double> values = job.low + job.spread * cast<double>(result);
  save(job.output + ".npy", result.shape(0) == 1 ? values(0) : permute(values, {1, 2, 0}));
  Expr<double> shown = values;
  if (!job.is_picture) shown = (result - min(result)) / (max(result) - min(result));
  if (job.alpha.size() > 0) shown = concatenate(std::tie(shown, job.alpha));
  write_picture(job.output + ".png", shown);
  std::cout << "wrote:      " << job.output << ".npy and " << job.output << ".png\n";
}

void show_progress(int done, int total) {
  constexpr int width = 40;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (!on_terminal && done < total) return;
  synchronize();
  std::string bar(width * done / total, '#');
  bar.resize(width, ' ');
  std::cerr << (on_terminal ? "\r[" : "[") << bar << "] " << done << '/' << total
            << (done == total ? "\n" : "") << std::flush;
}

}  // namespace demo
