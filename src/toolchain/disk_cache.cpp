// Binaries on disk. An entry is the checksum of the rest in hexadecimal, the compiler's version,
// a newline, and the binary. If that is in a bundle, the first line ends with the bundle's name and
// the kernel's symbol instead. A bundle is only a binary, and its name is its checksum.
#include "toolchain/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "support/file.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

namespace fs = std::filesystem;

/// A temporary file older than this is assumed to have been abandoned by its writer.
constexpr std::chrono::hours longest_write(1);
/// Trimming lists the folder, so only one write in this many does it.
constexpr std::uint64_t trim_period = 128;
constexpr std::size_t checksum_length = 32;
constexpr std::string_view entry_suffix = ".weft-kernel", bundle_suffix = ".weft-bundle";

/// The checksum covers the key, so an entry that was renamed counts as damaged.
std::string checksum(const Hash& key, std::string_view content) {
  return hash_text(key.hex() + hash_text(content).hex()).hex();
}

std::string chosen_folder() {
  if (const auto folder = setting(Setting::cache_dir)) return *folder;
  if (const auto root = setting("XDG_CACHE_HOME")) return *root + "/weft";
  if (const auto home = setting("HOME")) return *home + "/.cache/weft";
  throw IoError("none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
}

/// Entries are code that this process runs. The group's bit also reflects access control lists.
bool others_can_write(const struct stat& status) {
  return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
         (status.st_uid != geteuid() && status.st_uid != 0);
}

struct SharedFolder : IoError {
  using IoError::IoError;
};

std::optional<std::string> read_from_cache(const std::string& name, std::string_view suffix) try {
  const std::string path = text("{}/{}{}", cache_folder(), name, suffix);
  File file = File::open_to_read(path);
  struct stat status {};
  if (fstat(file.descriptor(), &status) != 0 || others_can_write(status) ||
      std::cmp_greater(status.st_size, cache_bounds.bytes))
    return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks it as used
  return file.read(status.st_size);
} catch (const IoError&) {
  return std::nullopt;
}

void write_to_cache(const Hash& name, std::string_view suffix, const std::string& bytes) try {
  if (name.low % trim_period == 0) trim_cache(cache_folder(), cache_bounds);
  const std::string path = text("{}/{}{}", cache_folder(), name.hex(), suffix);
  unlink(path.c_str());  // otherwise a link would be followed, and old permissions kept
  Replacement replacement(path, Durability::scratch);
  fchmod(replacement.file().descriptor(), 0644);
  replacement.file().write(bytes);
  replacement.publish();
} catch (const SharedFolder& error) {
  static constinit std::atomic<bool> has_warned = false;
  if (!has_warned.exchange(true))
    std::fprintf(stderr, "weft: the kernel cache is off: %s.\n", error.what());
} catch (const IoError&) {
  // The kernel is compiled again next time.
}

struct CacheFile {
  std::string path;
  bool is_entry;
  bool is_temporary;  ///< if it is neither, it is a bundle
  fs::file_time_type used;
  std::uint64_t bytes;
};

std::vector<CacheFile> files_in(const std::string& folder) {
  std::vector<CacheFile> files;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = next->path().filename();
    const bool is_entry = name.ends_with(entry_suffix);
    const bool is_unpublished =
        name.starts_with(unpublished_prefix) && name.size() == unpublished_prefix.size() + 16;
    if (!is_entry && !is_unpublished && !name.ends_with(bundle_suffix)) continue;
    std::error_code gone;
    CacheFile file{next->path(), is_entry, is_unpublished, next->last_write_time(gone),
                   next->file_size(gone)};
    if (!gone) files.push_back(std::move(file));
  }
  if (error) throw IoError(text("cannot list \"{}\": {}.", folder, error.message()));
  return files;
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
  if (others_can_write(status)) {
    throw SharedFolder(text(
        "others can write to \"{}\"; make it yours alone, as by chmod go-w, or set WEFT_CACHE_DIR",
        folder));
  }
  return folder;
}

std::optional<CacheEntry> read_cached(const Hash& key) {
  const std::optional<std::string> bytes = read_from_cache(key.hex(), entry_suffix);
  const std::size_t newline = bytes ? bytes->find('\n', checksum_length) : std::string::npos;
  if (newline == std::string::npos ||
      !bytes->starts_with(checksum(key, std::string_view(*bytes).substr(checksum_length)))) {
    return std::nullopt;
  }
  const std::string line = bytes->substr(checksum_length, newline - checksum_length);
  if (newline + 1 < bytes->size()) return CacheEntry{line, bytes->substr(newline + 1)};
  const std::size_t symbol = line.rfind(' '), bundle = line.rfind(' ', symbol - 1);
  if (bundle == std::string::npos) return std::nullopt;
  return CacheEntry{line.substr(0, bundle),
                    "",
                    {{line.substr(bundle + 1, symbol - bundle - 1), line.substr(symbol + 1)}}};
}

void write_cached(const Hash& key, const CacheEntry& entry) {
  std::string content = entry.compiler_version;
  if (entry.in_bundle) content += text(" {} {}", entry.in_bundle->bundle, entry.in_bundle->symbol);
  content += '\n' + entry.binary;
  write_to_cache(key, entry_suffix, checksum(key, content) + content);
}

std::string write_bundle(const std::string& binary) {
  const Hash hash = hash_text(binary);
  write_to_cache(hash, bundle_suffix, binary);
  return hash.hex();
}

std::optional<std::string> read_bundle(const std::string& name) {
  std::optional<std::string> binary = read_from_cache(name, bundle_suffix);
  if (binary && hash_text(*binary).hex() != name) binary.reset();
  return binary;
}

CacheSize cache_size(const std::string& folder) {
  CacheSize size;
  for (const CacheFile& file : files_in(folder)) {
    size.entries += file.is_entry ? 1 : 0;
    size.bytes += file.bytes;
  }
  return size;
}

void trim_cache(const std::string& folder, CacheSize bounds) {
  std::vector<CacheFile> files = files_in(folder);
  std::ranges::sort(files, std::greater(), &CacheFile::used);
  const auto abandoned = fs::file_time_type::clock::now() - longest_write;
  CacheSize size;
  for (const CacheFile& file : files) {
    if (!file.is_temporary)
      size = {size.entries + (file.is_entry ? 1 : 0), size.bytes + file.bytes};
    const bool is_over = size.entries > bounds.entries || size.bytes > bounds.bytes;
    if (file.is_temporary ? file.used < abandoned : is_over) unlink(file.path.c_str());
  }
}

void clear_cache(const std::string& folder) {
  for (const CacheFile& file : files_in(folder)) {
    if (unlink(file.path.c_str()) != 0 && errno != ENOENT)
      throw IoError(text("cannot remove \"{}\": {}.", file.path, error_text(errno)));
  }
}

}  // namespace weft::detail
