// Brings a picture or a field into the denoiser's form, and the result back.
#pragma once

#include <optional>

#include "../picture.hpp"
#include "arguments.hpp"

namespace demo {

struct Job {
  weft::Expr<double> values;  ///< the input, as (channel, y, x); a picture's white is 1
  std::optional<weft::Expr<double>> alpha = {};  ///< (1, y, x); it passes through unchanged
  std::optional<PictureFormat> format = {};      ///< absent for a field

  weft::Array<float> channels = {};  ///< the data scaled to run from 0 to 1, with NaN in the gaps
  double low = 0;                    ///< the least value of the data
  double spread = 0;                 ///< their greatest value minus `low`
};

/// Transparent pixels, NaN, infinity, fill values and hot pixels become gaps. With an empty path,
/// it generates a noisy picture.
Job read_job(const std::string& path);

/// The gaps get their values back. A file that the user did not name is backed up first.
void write_results(const Arguments& arguments, const Job& job, const weft::Array<float>& result);

}  // namespace demo
