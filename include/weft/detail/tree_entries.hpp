// Turns a tree into named entries, and entries into a tree. docs/files.md states the layout.
#pragma once

#include <sstream>

#include "weft/detail/tree_files.hpp"
#include "weft/sparse.hpp"
#include "weft/tree.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Specialised, with static functions `write` and `read`, for a class that has a layout of its own.
template <class T>
struct EntriesOf;
template <class T>
concept HasOwnEntries = requires {
  EntriesOf<T>::read;
};

/// An enum is stored as its underlying integer.
template <class T>
using AsStored = typename std::conditional_t<std::is_enum_v<T>, std::underlying_type<T>,
                                             std::type_identity<T>>::type;
/// A list of these is stored as one array.
template <class T>
concept StoredAsElement = !HasTree<T> && std::is_trivially_copyable_v<T> &&
                          std::is_default_constructible_v<T> && Element<AsStored<T>>;
template <class T>
concept ListOfElements = (Sequence<T> || is_std_array<T> || std::is_same_v<T, Shape>)&&!Text<T> &&
                         StoredAsElement<typename T::value_type>;
template <class T>
concept StoredAsOneEntry =
    !HasTree<T> && (ArrayLike<T> || Text<T> || Numeric<AsStored<T>> || ListOfElements<T>);
template <class T>
concept Keyed = requires {
  typename T::key_type;
};
/// A map whose keys are unique, and can be names.
template <class T>
concept NamingMap = requires(const T& map, const typename T::key_type& key) {
  map.at(key);
}
&&(Text<typename T::key_type> || std::is_integral_v<AsStored<typename T::key_type>>);
template <class T>
concept StandardRandom = requires(T& engine, std::iostream& stream) {
  typename T::result_type;
  stream << engine;
  stream >> engine;
};
template <class T>
concept Duration = requires(const T& duration) {
  typename T::period;
  duration.count();
};
// These three are known by their members, as their headers are slow to compile.
template <class T>
concept TimePoint = Duration<decltype(std::declval<T>().time_since_epoch())>;
template <class T>
concept FilePath = Text<decltype(std::declval<T>().native())>;
template <class T>
concept Bitset = Text<decltype(std::declval<T>().flip().to_string())>;

/// A tuple of a `std::variant`'s alternatives.
template <template <class...> class Variant, class... Each>
auto alternatives_of(const Variant<Each...>& variant)
    -> decltype(variant.valueless_by_exception(), std::type_identity<std::tuple<Each...>>());
template <class T>
using Alternatives = typename decltype(alternatives_of(std::declval<T>()))::type;
template <class T>
concept Variant = requires {
  typename Alternatives<T>;
};

template <class T>
void refuse_type() {
  static_assert(std::is_void_v<T>,
                "weft: a file cannot hold this part of the tree, which is no array, number, enum, "
                "string, aggregate or container. Specialise weft::Tree for a class, use a "
                "std::optional for a pointer, and leave out FFT plans");
}

/// Whether the aggregate's members can be found and named. If not, it says why.
template <class S>
constexpr bool check_members() {
  constexpr bool is_plain =
      has_named_members<S, max_initialisers<S>(std::make_index_sequence<max_fields + 1>())>();
  static_assert(is_plain,
                "weft: a struct in a file has at most 32 members, and no base, C array, bit-field "
                "or reference. Use a std::array or a std::string, or specialise weft::Tree");
  return is_plain;
}

/// The name of a part of a class with a `Tree`. A kind of Array is stored as any other.
template <class T, std::size_t Count>
std::string part_name(const std::string& name, std::size_t index) {
  if constexpr (requires { Tree<T>::names; }) {
    static_assert(std::size(Tree<T>::names) == Count, "weft: a Tree has one name for each part");
    return child_name(name, escape_key(Tree<T>::names[index]));
  } else {
    return ArrayLike<T> && Count == 1 ? name : child_name(name, std::to_string(index));
  }
}

template <class T>
void write_tree(TreeWriter& out, const std::string& name, const T& tree);

/// `name_of(i)` names part `i` of the tuple.
template <class Parts, class NameOf>
void write_parts(TreeWriter& out, const std::string& name, const Parts& parts,
                 const NameOf& name_of) {
  if constexpr (std::tuple_size_v<Parts> == 0) out.marker(name, empty_marker);
  [[maybe_unused]] std::size_t index = 0;
  std::apply([&](const auto&... part) { (write_tree(out, name_of(index++), part), ...); }, parts);
}

template <class T>
void write_elements(TreeWriter& out, const std::string& name, const T& list) {
  using E = AsStored<typename T::value_type>;
  if constexpr (requires { list.data(); }) {
    out.plain(name, list.data(), {list.size()}, type_of<E>, dtype_of<E>(), !out.in_temporary);
  } else {
    // Unlike a std::vector<bool>, this has an address for each element.
    const auto dense = std::make_unique<typename T::value_type[]>(list.size());
    std::copy(list.begin(), list.end(), dense.get());
    out.plain(name, dense.get(), {list.size()}, type_of<E>, dtype_of<E>());
  }
}

template <class T>
void write_container(TreeWriter& out, const std::string& name, const T& container) {
  if (container.empty()) out.marker(name, empty_marker);
  [[maybe_unused]] std::size_t index = 0;
  for (const auto& element : container) {
    if constexpr (!NamingMap<T>) {
      write_tree(out, child_name(name, std::to_string(index++)), element);
    } else if constexpr (Text<typename T::key_type>) {
      write_tree(out, child_name(name, escape_key(element.first)), element.second);
    } else {
      const auto key = static_cast<AsStored<typename T::key_type>>(element.first);
      write_tree(out, child_name(name, std::to_string(key)), element.second);
    }
  }
}

template <class T>
void write_tree(TreeWriter& out, const std::string& name, const T& tree) {
  if constexpr (HasOwnEntries<T>) {
    EntriesOf<T>::write(out, name, tree);
  } else if constexpr (HasTree<T>) {
    const auto parts = Tree<T>::parts(tree);
    const bool was_in_temporary = std::exchange(out.in_temporary, true);
    write_parts(out, name, parts, [&](std::size_t i) {
      return part_name<T, std::tuple_size_v<decltype(parts)>>(name, i);
    });
    out.in_temporary = was_in_temporary;
  } else if constexpr (ArrayLike<T>) {
    out.array(name, formula_of(tree), dtype_of<ValueOf<T>>());
  } else if constexpr (std::is_same_v<T, random::Generator>) {
    write_tree(out, name, tree.state());
  } else if constexpr (Numeric<AsStored<T>>) {
    out.plain(name, &tree, {}, type_of<AsStored<T>>, dtype_of<AsStored<T>>());
  } else if constexpr (Text<T>) {
    out.text(name, tree);
  } else if constexpr (ListOfElements<T>) {
    write_elements(out, name, tree);
  } else if constexpr (TupleLike<T>) {
    write_parts(out, name, tree,
                [&](std::size_t i) { return child_name(name, std::to_string(i)); });
  } else if constexpr (Optional<T>) {
    // An inner optional has a name of its own, so that its marker differs from the outer one's.
    if (!tree) out.marker(name, none_marker);
    else write_tree(out, Optional<typename T::value_type> ? child_name(name, "0") : name, *tree);
  } else if constexpr (Sequence<T>) {
    write_container(out, name, tree);
  } else if constexpr (HasMembers<T>) {
    if constexpr (check_members<T>()) {
      const auto members = members_of(tree);
      const auto names = member_names<T, std::tuple_size_v<decltype(members)>>();
      write_parts(out, name, members, [&](std::size_t i) { return child_name(name, names[i]); });
    }
  } else if constexpr (std::is_empty_v<T>) {
    out.marker(name, empty_marker);
  } else if constexpr (Duration<T>) {
    write_tree(out, name, tree.count());
  } else if constexpr (TimePoint<T>) {
    write_tree(out, name, tree.time_since_epoch());
  } else if constexpr (FilePath<T>) {
    out.text(name, tree.native());
  } else if constexpr (Bitset<T>) {
    out.text(name, tree.to_string());
  } else if constexpr (Variant<T>) {
    const std::string held = child_name(name, std::to_string(tree.index()));
    visit([&](const auto& value) { write_tree(out, held, value); }, tree);
  } else if constexpr (StandardRandom<T>) {
    std::ostringstream stream;
    stream.imbue(std::locale::classic());
    stream << tree;
    out.text(name, stream.str());
  } else {
    refuse_type<T>();
  }
}

template <class T>
T read_tree(TreeReader& in, const std::string& name);

/// Reads each part of a tuple of the type `Parts`, in order, and passes them all to `join`.
template <class Parts, class NameOf, class Join>
auto read_parts(TreeReader& in, const std::string& name, const NameOf& name_of, const Join& join) {
  if constexpr (std::tuple_size_v<Parts> == 0) in.take_marker(name, empty_marker);
  return [&]<std::size_t... I>(std::index_sequence<I...> /*all*/) {
    using Values = std::tuple<std::remove_cvref_t<std::tuple_element_t<I, Parts>>...>;
    return std::apply(join, Values{read_tree<std::tuple_element_t<I, Values>>(in, name_of(I))...});
  }
  (std::make_index_sequence<std::tuple_size_v<Parts>>());
}

/// Moves the items into a container that lists them in the same order, even if it is a hash table:
/// a restarted run must visit them as an unbroken one does.
template <class T, class Item>
T container_of(TreeReader& in, const std::string& name, std::vector<Item> items) {
  T made;
  if constexpr (requires { typename T::hasher; }) {
    std::vector<std::size_t> hashes;
    hashes.reserve(items.size());
    for (const Item& item : items) {
      if constexpr (requires { typename T::mapped_type; })
        hashes.push_back(made.hash_function()(item.first));
      else hashes.push_back(made.hash_function()(item));
    }
    if (!items.empty()) made.rehash(bucket_count_for(hashes));
    // An item goes in front of the others of its bucket, and a new bucket in front of all.
    for (auto item = items.rbegin(); item != items.rend(); ++item) made.insert(std::move(*item));
  } else {
    for (Item& item : items) made.insert(made.end(), std::move(item));
  }
  if (made.size() != items.size()) in.refuse(name, "it repeats a key, and is read as a set or map");
  return made;
}

template <class T>
T read_elements(TreeReader& in, const std::string& name) {
  using E = typename T::value_type;
  T made{};
  const Tensor host = in.list(name, request_for<AsStored<E>>(cpu(), Conversion::exact),
                              is_std_array<T> ? std::ssize(made) : -1);
  const auto count = static_cast<std::size_t>(host.layout.shape[0]);
  const auto* first = static_cast<const E*>(expose(host, Exposure::host, false, 1));
  if constexpr (is_std_array<T>) std::copy(first, first + count, made.begin());
  else if constexpr (std::is_same_v<T, Shape>) made = std::span(first, count);
  else if constexpr (Keyed<T>) made = container_of<T>(in, name, std::vector(first, first + count));
  else made = T(first, first + count);
  return made;
}

template <class T>
T read_map(TreeReader& in, const std::string& name) {
  using MapKey = typename T::key_type;
  using Value = typename T::mapped_type;
  std::vector<std::pair<MapKey, Value>> items;
  for (const auto& [child, spelling] : in.keys(name, StoredAsOneEntry<Value>)) {
    MapKey key{};
    if constexpr (Text<MapKey>) {
      static_assert(std::is_same_v<MapKey, std::string>, "weft: load text keys as std::string");
      key = spelling;
    } else {
      in.integer_key(child, spelling, type_of<AsStored<MapKey>>, &key);
    }
    items.emplace_back(std::move(key), read_tree<Value>(in, child));
  }
  return container_of<T>(in, name, std::move(items));
}

template <class T>
T read_sequence(TreeReader& in, const std::string& name) {
  using Item = typename T::value_type;
  std::conditional_t<Keyed<T>, std::vector<Item>, T> items;
  for (const std::string& child : in.positions(name)) items.push_back(read_tree<Item>(in, child));
  if constexpr (Keyed<T>) return container_of<T>(in, name, std::move(items));
  else return items;
}

template <class T, std::size_t Index = 0>
T read_variant(TreeReader& in, const std::string& name) {
  const std::string held = child_name(name, std::to_string(Index));
  if constexpr (Index == std::tuple_size_v<Alternatives<T>>) {
    in.refuse(name, "the file has none of the variant's alternatives");
  } else {
    using Value = std::tuple_element_t<Index, Alternatives<T>>;
    if (in.has(held)) return T(std::in_place_index<Index>, read_tree<Value>(in, held));
    return read_variant<T, Index + 1>(in, name);
  }
}

template <class T>
T read_tree(TreeReader& in, const std::string& name) {
  const auto construct = [](auto&&... parts) { return T{std::move(parts)...}; };
  if constexpr (HasOwnEntries<T>) {
    return EntriesOf<T>::read(in, name);
  } else if constexpr (HasTree<T>) {
    using Parts = Built<true, decltype(Tree<T>::parts(std::declval<const T&>()))>;
    return read_parts<Parts>(
        in, name, [&](std::size_t i) { return part_name<T, std::tuple_size_v<Parts>>(name, i); },
        [](auto&&... parts) -> T { return Tree<T>::build(std::move(parts)...); });
  } else if constexpr (IsTracked<T>) {
    return read_tree<ValueOf<T>>(in, name);
  } else if constexpr (ArrayLike<T>) {
    static_assert(!IsView<T>, "weft: a View owns no elements; load a tree of Arrays");
    return make_array<ValueOf<T>>(in.array(name, request_for<ValueOf<T>>(in.place())));
  } else if constexpr (std::is_same_v<T, random::Generator>) {
    return T(read_tree<decltype(std::declval<T>().state())>(in, name), in.place());
  } else if constexpr (Numeric<AsStored<T>>) {
    T value{};
    in.plain(name, request_for<AsStored<T>>(cpu(), Conversion::exact), &value);
    return value;
  } else if constexpr (Text<T>) {
    static_assert(std::is_same_v<T, std::string>, "weft: load a text as a std::string");
    return in.bytes(name);
  } else if constexpr (ListOfElements<T>) {
    return read_elements<T>(in, name);
  } else if constexpr (TupleLike<T>) {
    return read_parts<T>(
        in, name, [&](std::size_t i) { return in.position(name, i); }, construct);
  } else if constexpr (Optional<T>) {
    using Value = typename T::value_type;
    if (in.take_marker(name, none_marker) || !in.has(name)) return std::nullopt;
    return T(std::in_place, read_tree<Value>(in, Optional<Value> ? child_name(name, "0") : name));
  } else if constexpr (NamingMap<T>) {
    return read_map<T>(in, name);
  } else if constexpr (Sequence<T>) {
    return read_sequence<T>(in, name);
  } else if constexpr (HasMembers<T>) {
    if constexpr (check_members<T>()) {
      using Members = decltype(members_of(std::declval<const T&>()));
      const auto names = member_names<T, std::tuple_size_v<Members>>();
      return read_parts<Members>(
          in, name, [&](std::size_t i) { return child_name(name, names[i]); }, construct);
    }
  } else if constexpr (std::is_empty_v<T>) {
    in.take_marker(name, empty_marker);
    return T{};
  } else if constexpr (Duration<T>) {
    return T(read_tree<typename T::rep>(in, name));
  } else if constexpr (TimePoint<T>) {
    return T(read_tree<typename T::duration>(in, name));
  } else if constexpr (FilePath<T>) {
    return T(in.bytes(name));
  } else if constexpr (Bitset<T>) {
    const std::string digits = in.bytes(name);
    if (digits.size() > T().size() || digits.find_first_not_of("01") != std::string::npos)
      in.refuse(name, "it is no string of binary digits that fits the bitset");
    return T(digits);
  } else if constexpr (Variant<T>) {
    return read_variant<T>(in, name);
  } else if constexpr (StandardRandom<T>) {
    std::istringstream stream(in.bytes(name));
    stream.imbue(std::locale::classic());
    T made;
    if (char rest = 0; !(stream >> made) || stream >> rest)
      in.refuse(name, "it is not the state of this engine or distribution");
    return made;
  } else {
    refuse_type<T>();
  }
}

/// Writes the entries of SciPy's `save_npz`.
void write_sparse(TreeWriter& out, const std::string& name, const SparseFormulas& a);

template <class T, class Index>
struct EntriesOf<sparse::Csr<T, Index>> {
  static void write(TreeWriter& out, const std::string& name, const sparse::Csr<T, Index>& a) {
    if (a.shape().empty()) out.marker(name, empty_marker);
    else write_sparse(out, name, formulas_of(a));
  }
  static sparse::Csr<T, Index> read(TreeReader& in, const std::string& name) {
    if (in.take_marker(name, empty_marker)) return {};
    return Internals::make<sparse::Csr<T, Index>>(load_sparse(
        in, child_name(name, ""), type_of<T>, type_of<Index>, in.place(), Conversion::widen));
  }
};
template <>
struct EntriesOf<Device> {
  static void write(TreeWriter& out, const std::string& name, Device device);
  static Device read(TreeReader& in, const std::string& name);
};
template <>
struct EntriesOf<Place> {
  static void write(TreeWriter& out, const std::string& name, Place place);
  static Place read(TreeReader& in, const std::string& name);
};

/// The entries may refer to the tree's host memory.
template <class T>
std::vector<Entry> entries_of(const T& tree, const std::string& root = "") {
  TreeWriter out;
  write_tree(out, root_name(root), tree);
  return std::move(out.entries);
}

/// Throws IoError, naming the entry, if one under `root` is missing or surplus.
template <class T>
T tree_from(EntryReader& file, Place place, const std::string& root = "") {
  TreeReader in(file, place, root_name(root));
  T tree = read_tree<T>(in, root_name(root));
  in.finish();
  return tree;
}

}  // namespace weft::detail
#pragma GCC visibility pop
