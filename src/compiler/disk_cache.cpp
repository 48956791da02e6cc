// Binaries on disk. An entry is the checksum of the rest in hexadecimal, the compiler's version,
// a newline, and the binary.
#include "compiler/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/file.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t cache_entries = 50000;
constexpr std::uint64_t cache_bytes = std::uint64_t{1} << 30;
/// Trimming lists the folder, so only one write in this many does it.
constexpr std::uint64_t trim_period = 128;
constexpr std::size_t checksum_length = 32;
constexpr std::string_view suffix = ".weft-kernel";

/// The key is in the checksum, so an entry under another's name is damage too.
std::string checksum(const Hash& key, std::string_view content) {
  return hash_text(key.hex() + hash_text(content).hex()).hex();
}

std::string entry_path(const Hash& key) {
  return text("{}/{}{}", cache_folder(), key.hex(), suffix);
}

std::string chosen_folder() {
  if (const auto folder = setting(Knob::cache_dir)) return *folder;
  if (const auto root = setting("XDG_CACHE_HOME")) return *root + "/weft";
  if (const auto home = setting("HOME")) return *home + "/.cache/weft";
  throw IoError("none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
}

}  // namespace

std::string cache_folder() {
  std::string folder = chosen_folder();
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) {
    std::error_code ignored;
    const fs::path path = fs::path(folder + "/").parent_path();
    fs::create_directories(path.parent_path(), ignored);
    mkdir(folder.c_str(), 0700);
    if (stat(folder.c_str(), &status) != 0)
      throw IoError(text("cannot make the folder \"{}\"", folder));
  }
  if (!S_ISDIR(status.st_mode)) throw IoError(text("\"{}\" is not a folder", folder));
  // Entries are code that this process runs. A user's own group, as many systems give, is no
  // stranger.
  const bool private_group = status.st_gid == getegid() && getegid() == geteuid();
  const bool shared =
      (status.st_mode & S_IWOTH) != 0 || ((status.st_mode & S_IWGRP) != 0 && !private_group);
  if (shared || (status.st_uid != geteuid() && status.st_uid != 0))
    throw IoError(text("others can write to \"{}\"", folder));
  return folder;
}

std::optional<CacheEntry> read_cached(const Hash& key) try {
  const std::string path = entry_path(key);
  const std::string bytes = read_file(path);
  const std::size_t newline = bytes.find('\n', checksum_length);
  if (newline == std::string::npos ||
      !bytes.starts_with(checksum(key, std::string_view(bytes).substr(checksum_length)))) {
    return std::nullopt;
  }
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks it as used
  return CacheEntry{bytes.substr(checksum_length, newline - checksum_length),
                    bytes.substr(newline + 1)};
} catch (const IoError&) {
  return std::nullopt;
}

void write_cached(const Hash& key, const CacheEntry& entry) try {
  const std::string content = entry.compiler_version + '\n' + entry.binary;
  if (key.low % trim_period == 0) trim_cache(cache_folder(), cache_entries, cache_bytes);
  write_file(entry_path(key), checksum(key, content) + content);
} catch (const IoError&) {
  // The kernel is compiled again next time.
}

void trim_cache(const std::string& folder, std::size_t most_entries, std::uint64_t most_bytes) {
  struct Item {
    fs::file_time_type used;
    std::uint64_t bytes;
    fs::path path;
  };
  std::vector<Item> items;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    std::error_code gone;
    Item item{file->last_write_time(gone), file->file_size(gone), file->path()};
    if (!gone && item.path.extension() == suffix) items.push_back(std::move(item));
  }
  std::ranges::sort(items, std::greater(), &Item::used);
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    bytes += items[i].bytes;
    if (i >= most_entries || bytes > most_bytes) fs::remove(items[i].path, error);
  }
}

}  // namespace weft::detail
