// The denoiser's arguments, files and progress bar.
#pragma once

#include <string>
#include <vector>
#include <weft/weft.hpp>

namespace demo {

struct Job {
  weft::Array<float> channels;  ///< (channel, y, x), scaled to run from 0 to 1
  double low = 0;               ///< the input's least value; a picture's white is 1
  double spread = 1;            ///< its greatest value minus `low`

  weft::Array<float> alpha;  ///< (1, y, x), or empty; it passes through unchanged
  bool is_picture = true;    ///< else a field, whose picture is scaled to its range
  std::string output;        ///< with no extension
};

/// Parses `[INPUT.png|INPUT.npy] [OUTPUT]`. With no input, it generates a noisy picture.
Job read_job(const std::vector<std::string>& arguments);

/// Writes OUTPUT.npy and OUTPUT.png.
void write_results(const Job& job, const weft::Array<float>& result);

/// Waits for the queued work and draws a progress bar. Off a terminal, only the full bar is drawn.
void show_progress(int done, int total);

}  // namespace demo
