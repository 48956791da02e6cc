// The untyped side of saving and loading a tree: names, and the entries behind them.
#pragma once

#include "weft/detail/entries.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Joins a name and one more part. The name of the root is empty.
std::string child_name(const std::string& parent, std::string_view part);
/// Removes the slashes at both ends of a name that a user gave.
std::string root_name(const std::string& name);
/// A map's key as one part of a name, and back.
std::string escape_key(std::string_view key);
std::string unescape_key(std::string_view part);

/// The parts that name the placeholder of a container, or of an optional, that holds nothing.
inline constexpr std::string_view empty_marker = ".empty", none_marker = ".none";

/// Collects the entries of a tree.
class TreeWriter {
 public:
  TreeWriter();

  void array(const std::string& name, const Formula& values, const Dtype& dtype);
  /// Dense host elements. They are copied, unless `outlive_the_save`.
  void plain(const std::string& name, const void* elements, const Shape& shape, Type type,
             const Dtype& dtype, bool outlive_the_save = false);
  void text(const std::string& name, std::string_view bytes);
  void marker(const std::string& name, std::string_view part);

  std::vector<Entry> entries;
  /// Whether the values being visited are temporaries that `Tree::parts` made.
  bool in_temporary = false;
};

/// Reads the entries under one name, and notes which of them were used.
class TreeReader final : public EntryReader {
 public:
  TreeReader(EntryReader& file, Place place, const std::string& root);

  const std::string& path() const override { return file_.path(); }
  const std::vector<std::string>& names() const override { return file_.names(); }
  Tensor load(const std::string& name, const LoadRequest& request) override;
  std::optional<std::string> text(const std::string& name) override;
  std::pair<Dtype, Shape> describe(const std::string& name) override;

  Place place() const { return place_; }
  Tensor array(const std::string& name, const LoadRequest& request);
  /// Reads one element into host memory.
  void plain(const std::string& name, const LoadRequest& request, void* element);
  /// A vector on the host. A `length` that is not negative is required.
  Tensor list(const std::string& name, const LoadRequest& request, std::int64_t length = -1);
  std::string bytes(const std::string& name);

  /// Whether there is an entry of this name, or one below it.
  bool has(const std::string& name) const;
  bool take_marker(const std::string& name, std::string_view part);
  /// The name of an element of a tuple or a list.
  std::string position(const std::string& name, std::size_t index) const;
  /// The names of a list's elements, in order.
  std::vector<std::string> positions(const std::string& name);
  /// The names of a map's values, each with its key. The keys of leaves may hold slashes.
  std::vector<std::pair<std::string, std::string>> keys(const std::string& name, bool of_leaves);
  /// Parses a key into the integer of that type at `number`.
  void integer_key(const std::string& name, const std::string& key, Type type, void* number) const;

  [[noreturn]] void refuse(const std::string& name, const std::string& cause) const;
  /// Throws if an entry was not used.
  void finish() const;

 private:
  /// The positions in `sorted_` of the entries below the name.
  std::pair<std::size_t, std::size_t> below(const std::string& name) const;
  std::size_t find(const std::string& name) const;
  /// Notes the use of an entry, and returns its name. Throws if it is missing.
  const std::string& take(const std::string& name);

  EntryReader& file_;
  Place place_;
  std::vector<std::string> sorted_;
  std::vector<bool> is_used_;
};

}  // namespace weft::detail
#pragma GCC visibility pop
