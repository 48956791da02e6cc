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

/// A number of buckets with which a standard hash table can list items of these hashes in this
/// order. It prefers the number that the table would grow to by itself.
std::size_t bucket_count_for(const std::vector<std::size_t>& hashes);

/// Whether `{}` cannot initialise a `T`.
template <class T>
concept NeedsValue = !requires(void (*take)(T)) {
  take({});
};
struct AnyThatNeedsValue {
  template <NeedsValue T>
  operator T() const;
};

/// Whether the member after `Before` is no base, and takes one initialiser, unlike a C array.
template <class S, std::size_t... Before, std::size_t... After>
constexpr bool is_one_member(std::index_sequence<Before...> before,
                             std::index_sequence<After...> after) {
  if (requires { S{AnyField<Before>()..., AnyBase<S>(), AnyField<After>()...}; }) return false;
  return takes_braces_at<S>(before, after) || requires {
    S{AnyField<Before>()..., AnyThatNeedsValue(), AnyField<After>()...};
  };
}

/// Whether `member_names` works for an aggregate that takes `Count` initialisers.
template <class S, std::size_t Count>
constexpr bool has_named_members() {
  constexpr bool binds = []<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    return (is_one_member<S>(std::make_index_sequence<Index>(),
                             std::make_index_sequence<Count - Index - 1>()) &&
            ...);
  }
  (std::make_index_sequence<Count>());
  if constexpr (Count == 0 || Count > max_fields || !binds) {
    return false;
  } else {
    // A bit-field or a reference has no constant address.
    return requires {
      typename std::bool_constant<(void(tie_fields<const S, Count>(unconstructed<S>.object)),
                                   true)>;
    };
  }
}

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

 private:
  Tensor copy_of(const void* elements, const Layout& layout);

  /// Small values share blocks of host memory. This is the unused part of the latest.
  std::shared_ptr<Storage> block_;
  std::span<std::byte> room_;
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
  /// The names of a map's values, each with its key, in the file's order. The keys of leaves may
  /// hold slashes.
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
  /// Where each of `sorted_` comes in the file.
  std::vector<std::size_t> ranks_;
  std::vector<bool> is_used_;
};

}  // namespace weft::detail
#pragma GCC visibility pop
