// The denoiser's command line: which file it reads, and which it writes.
#include "arguments.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

namespace demo {
namespace {

namespace fs = std::filesystem;

constexpr const char* usage = R"(usage: denoise [INPUT] [OUTPUT]
  INPUT   a PNG or JPEG picture, or an array in a .npy or .npz file; by default a noisy test picture
  OUTPUT  NAME.png or NAME.npy writes that file, and NAME writes both; by default "denoised")";

void check_output(const fs::path& path, const std::string& input) {
  const auto refuse = [&](const std::string& cause) {
    throw std::runtime_error("cannot write \"" + path.string() + "\": " + cause + ".");
  };
  const fs::path folder = fs::absolute(path).parent_path();
  if (!fs::is_directory(folder)) refuse("there is no folder \"" + folder.string() + "\"");
  if (access(folder.c_str(), W_OK) != 0) refuse("its folder is read-only");
  if (!fs::exists(path)) return;
  if (!fs::is_regular_file(path)) refuse("it is not a regular file");
  if (!input.empty() && fs::equivalent(path, input))
    refuse("that would replace the input; name another OUTPUT");
  if (access(path.c_str(), W_OK) != 0) refuse("it is read-only");
}

}  // namespace

Arguments parse_arguments(const std::vector<std::string>& words) {
  const auto is_no_name = [](const std::string& word) { return word.empty() || word[0] == '-'; };
  if (words.size() > 2 || std::ranges::any_of(words, is_no_name)) throw std::runtime_error(usage);
  Arguments arguments;
  if (!words.empty()) {
    arguments.input = words[0];
    if (!fs::is_regular_file(words[0]))
      throw std::runtime_error("cannot read \"" + words[0] + "\": there is no such file.");
  }

  std::string output = words.size() == 2 ? words[1] : "denoised";
  if (words.size() == 2 && fs::is_directory(output)) output = fs::path(output) / "denoised";
  if (output.ends_with('/')) output += "denoised";
  const std::string extension = extension_of(output);
  arguments.are_outputs_named = extension == ".png" || extension == ".npy";
  if (arguments.are_outputs_named) {
    arguments.outputs = {output};
  } else if (extension.size() > 1 && extension.size() <= 5 && std::islower(extension[1] & 0xff)) {
    // Unlike "run0.5" or "photo.denoised", this asks for a format.
    throw std::runtime_error("cannot write \"" + output + "\": the formats are .png and .npy.");
  } else {
    arguments.outputs = {output + ".npy", output + ".png"};
  }
  for (const std::string& path : arguments.outputs) check_output(path, arguments.input);
  return arguments;
}

std::string back_up(const std::string& path) {
  for (int number = 1;; ++number) {
    std::string backup = path + ".~" + std::to_string(number) + "~";
    if (fs::copy_file(path, backup, fs::copy_options::skip_existing)) return backup;
  }
}

std::string extension_of(const std::string& path) {
  std::string extension = fs::path(path).extension();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

}  // namespace demo
