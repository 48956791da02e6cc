// Brings a picture or a field into the denoiser's form, and the result back.
#include "job.hpp"

#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>

#include "outliers.hpp"
#include "read_picture.hpp"

namespace demo {
namespace {

using namespace weft;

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

Job from_picture(const Picture& picture) {
  const Array<std::uint16_t> samples = picture.samples.to(default_device());
  const Expr<double> planes = permute(samples, {2, 0, 1}) / 65535.0;
  const int colours = planes.shape(0) >= 3 ? 3 : 1;
  Job job{.values = planes(range(colours)), .format = picture.format};
  if (planes.shape(0) > colours) job.alpha = planes(range(colours, none));
  return job;
}

Job from_field(const std::string& path) {
  // As real numbers, complex ones would silently lose their imaginary parts.
  const auto numbers = load_as<std::complex<double>>(path);
  if (any(imag(numbers)).item())
    throw IoError("\"" + path + "\" holds complex numbers; save their real part or magnitude.");
  const Array<double> field = real(numbers);
  const bool has_colour = field.rank() == 3 && (field.shape(2) == 1 || field.shape(2) == 3);
  if ((field.rank() != 2 && !has_colour) || field.size() == 0) {
    throw ShapeError("\"" + path + "\" has the shape " + to_string(field.shape()) +
                     "; it must be (height, width) or (height, width, 3), and not empty.");
  }
  return {.values = has_colour ? permute(field, {2, 0, 1}) : field(newaxis)};
}

Job from_input(const std::string& path) {
  if (path.empty()) return {.values = cast<double>(noisy_shapes()), .format = PictureFormat()};
  const std::string extension = extension_of(path);
  if (extension == ".npy" || extension == ".npz") return from_field(path);
  return from_picture(read_picture(path));
}

/// A field's picture runs from black to white over its data, and its gaps are one or the other.
Expr<double> shades(const Expr<double>& values, const Array<float>& result) {
  const Expr<double> data = where(isnan(result), NAN, values);
  const Array<double> low = nanmin(data);
  return nan_to_num((values - low) / (nanmax(data) - low));
}

}  // namespace

Job read_job(const std::string& path) {
  Job job = from_input(path);
  const Expr<double> visible = job.alpha ? where(*job.alpha > 0, job.values, NAN) : job.values;
  const auto [low, high] = range_of_data(visible);
  job.low = low;
  job.spread = high - low;
  if (!std::isfinite(job.spread)) throw Error("the range of \"" + path + "\" overflows a double.");
  // Once they are scaled, the data's units and offset cost no precision as float.
  const Expr<double> scaled = (visible - low) / (high > low ? high - low : 1);
  job.channels = cast<float>(where(visible >= low && visible <= high, scaled, NAN));
  return job;
}

void write_results(const Arguments& arguments, const Job& job, const Array<float>& result) {
  const Expr<double> values =
      where(isnan(result), job.values, job.low + job.spread * cast<double>(result));
  for (const std::string& path : arguments.outputs) {
    if (!arguments.are_outputs_named && std::filesystem::exists(path)) {
      const std::string backup = back_up(path);
      std::cout << "kept:       the earlier " << path << " as " << backup << '\n';
    }
    if (extension_of(path) == ".npy")
      save(path, values.shape(0) == 1 ? values(0) : permute(values, {1, 2, 0}));
    else if (!job.format) write_picture(path, shades(values, result));
    else if (!job.alpha) write_picture(path, values, *job.format);
    else write_picture(path, concatenate(std::tie(values, *job.alpha)), *job.format);
    std::cout << "wrote:      " << path << '\n';
  }
}

}  // namespace demo
