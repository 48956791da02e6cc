// The denoiser's command line: which file it reads, and which it writes.
#pragma once

#include <string>
#include <vector>

namespace demo {

struct Arguments {
  std::string input;                 ///< empty if there is none
  std::vector<std::string> outputs;  ///< each ends in .npy or .png
  bool are_outputs_named = false;    ///< else the program has chosen their names or extensions
};

/// Parses `[INPUT] [OUTPUT]`, and refuses an output that cannot be written or that is the input.
Arguments parse_arguments(const std::vector<std::string>& words);

/// Copies a file to the first free name of PATH.~1~, PATH.~2~ and so on, and returns that name.
std::string back_up(const std::string& path);

/// With its dot, and in lower case.
std::string extension_of(const std::string& path);

}  // namespace demo
