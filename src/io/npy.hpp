// An entry as the bytes of a .npy file, alone or in an archive.
#pragma once

#include <memory>

#include "io/npy_header.hpp"
#include "support/file.hpp"

namespace weft::detail {

/// The name that NumPy gives to an array that was saved without one.
inline constexpr const char* unnamed_entry = "arr_0";

/// Gives an entry's bytes in order. It holds a buffer only while it is among the elements.
class NpyOutput {
 public:
  explicit NpyOutput(const Entry& entry);

  std::uint64_t size() const { return size_; }
  /// The next bytes, valid until the next call; empty after the last.
  std::span<const std::byte> next();

 private:
  /// The header, and all of a text.
  std::string start_;
  bool has_started_ = false;
  Formula values_;
  std::unique_ptr<SlabSource> slabs_;
  std::uint64_t size_;
};

/// A file whose entries are each a .npy file.
class NpyEntries : public EntryReader {
 public:
  const std::string& path() const final { return path_; }
  const std::vector<std::string>& names() const final { return names_; }
  Tensor load(const std::string& name, const LoadRequest& request) final;
  std::optional<std::string> text(const std::string& name) final;
  std::pair<Dtype, Shape> describe(const std::string& name) final;

 protected:
  NpyEntries(std::string path, bool is_archive) : path_(std::move(path)), is_archive_(is_archive) {}
  void add_name(std::string name) { names_.push_back(std::move(name)); }

 private:
  /// Null if there is no such entry.
  virtual std::unique_ptr<NpyInput> open(const std::string& name) = 0;
  template <class Use>
  auto with_entry(const std::string& name, const Use& use);

  std::string path_;
  bool is_archive_;
  std::vector<std::string> names_;
};

void save_npy(const std::string& path, const Entry& entry);
std::unique_ptr<EntryReader> open_npy(std::unique_ptr<File> file, const std::string& path);

}  // namespace weft::detail
