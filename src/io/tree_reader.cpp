// Finds the entries of a tree's leaves, and refuses those that are missing or surplus.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_set>

#include "frontend/arrays/statements.hpp"
#include "io/transfer.hpp"
#include "support/text.hpp"
#include "weft/detail/tree_entries.hpp"
#include "weft/device.hpp"

namespace weft::detail {
namespace {

/// What the names of the entries below `name` begin with.
std::string folder_of(const std::string& name) { return name.empty() ? "" : name + '/'; }

bool has_each_bucket_in_one_run(const std::vector<std::size_t>& hashes, std::size_t buckets) {
  std::vector<bool> is_seen(buckets);
  std::size_t last = buckets;
  for (const std::size_t hash : hashes) {
    if (hash % buckets != last && is_seen[hash % buckets]) return false;
    last = hash % buckets;
    is_seen[last] = true;
  }
  return true;
}

}  // namespace

std::size_t bucket_count_for(const std::vector<std::size_t>& hashes) {
  std::unordered_set<std::size_t> model;
  for (std::size_t i = 0; i < hashes.size(); ++i) model.insert(i);
  const std::size_t grown = model.bucket_count();
  if (has_each_bucket_in_one_run(hashes, grown)) return grown;
  // The table was reserved, or has lost items. None fits if another program chose the order.
  const std::size_t most = 16 * hashes.size() + (std::size_t{1} << 20);
  model.clear();
  for (std::size_t count = hashes.size(); count < most; count = model.bucket_count() + 1) {
    model.rehash(count);
    if (has_each_bucket_in_one_run(hashes, model.bucket_count())) return model.bucket_count();
  }
  return grown;
}

TreeReader::TreeReader(EntryReader& file, Place place, const std::string& root)
    : file_(file), place_(place) {
  refuse_while_tracing("A tree is loaded");
  const std::vector<std::string>& all = file.names();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] == root || all[i].starts_with(folder_of(root))) ranks_.push_back(i);
  }
  if (ranks_.empty() && !root.empty()) refuse_missing(file, root);
  std::ranges::sort(ranks_, [&](std::size_t a, std::size_t b) { return all[a] < all[b]; });
  for (const std::size_t rank : ranks_) sorted_.push_back(all[rank]);
  is_used_.resize(sorted_.size());
}

std::size_t TreeReader::find(const std::string& name) const {
  const auto found = std::ranges::lower_bound(sorted_, name);
  return found != sorted_.end() && *found == name ? found - sorted_.begin() : sorted_.size();
}

std::pair<std::size_t, std::size_t> TreeReader::below(const std::string& name) const {
  const std::string folder = folder_of(name);
  const auto first = std::ranges::lower_bound(sorted_, folder);
  const auto last = std::partition_point(
      first, sorted_.end(), [&](const std::string& entry) { return entry.starts_with(folder); });
  return {first - sorted_.begin(), last - sorted_.begin()};
}

const std::string& TreeReader::take(const std::string& name) {
  // A tree that is one leaf has no name, so it takes a file's only entry.
  const bool takes_any = name.empty() && sorted_.size() == 1;
  const std::size_t index = takes_any ? 0 : find(name.empty() ? "arr_0" : name);
  if (index == sorted_.size()) refuse_missing(file_, name.empty() ? "arr_0" : name);
  is_used_[index] = true;
  return sorted_[index];
}

Tensor TreeReader::load(const std::string& name, const LoadRequest& request) {
  return file_.load(take(name), request);
}

std::optional<std::string> TreeReader::text(const std::string& name) {
  return file_.text(take(name));
}

std::pair<Dtype, Shape> TreeReader::describe(const std::string& name) {
  return file_.describe(take(name));
}

Tensor TreeReader::array(const std::string& name, const LoadRequest& request) {
  return load_entry(file_, take(name), request);
}

void TreeReader::plain(const std::string& name, const LoadRequest& request, void* element) {
  if (const Shape shape = describe(name).second; count_of(shape) != 1)
    refuse(name, detail::text("it has the shape {}, and is read as one number", to_string(shape)));
  std::memcpy(element, expose(array(name, request), Exposure::host, false, -1),
              size_of(request.type));
}

Tensor TreeReader::list(const std::string& name, const LoadRequest& request, std::int64_t length) {
  Tensor host = array(name, request);
  const Shape& shape = host.layout.shape;
  if (shape.rank() != 1 || (length >= 0 && shape[0] != length)) {
    refuse(name, detail::text("it has the shape {}, and is read as a list{}", to_string(shape),
                              length < 0 ? "" : detail::text(" of {}", length)));
  }
  return host;
}

std::string TreeReader::bytes(const std::string& name) {
  if (std::optional<std::string> found = text(name)) return std::move(*found);
  if (const auto [dtype, shape] = describe(name); !dtype.fields.empty() || dtype.type != Type::u8)
    refuse(name, detail::text("it holds {}, and is read as a string", detail::describe(dtype)));
  const Tensor host = list(name, request_for<std::uint8_t>(cpu()));
  const auto* first = static_cast<const char*>(expose(host, Exposure::host, false, 1));
  return {first, first + host.layout.shape[0]};
}

bool TreeReader::has(const std::string& name) const {
  const auto [first, last] = below(name);
  return first < last || find(name) < sorted_.size();
}

bool TreeReader::take_marker(const std::string& name, std::string_view part) {
  const std::size_t index = find(child_name(name, part));
  if (index < sorted_.size()) is_used_[index] = true;
  return index < sorted_.size();
}

std::string TreeReader::position(const std::string& name, std::size_t index) const {
  // numpy.savez numbers the arrays that it is given without names.
  return child_name(name, detail::text("{}{}", name.empty() && has("arr_0") ? "arr_" : "", index));
}

std::vector<std::string> TreeReader::positions(const std::string& name) {
  std::vector<std::string> found;
  if (take_marker(name, empty_marker)) return found;
  // Elements after a gap stay unused, so `finish` names them.
  while (has(position(name, found.size()))) found.push_back(position(name, found.size()));
  if (found.empty() && !sorted_.empty()) refuse_missing(file_, position(name, 0));
  return found;
}

std::vector<std::pair<std::string, std::string>> TreeReader::keys(const std::string& name,
                                                                  bool of_leaves) {
  std::vector<std::pair<std::string, std::string>> found;
  if (take_marker(name, empty_marker)) return found;
  const auto [first, last] = below(name);
  if (first == last && !name.empty()) refuse_missing(file_, name);
  const std::size_t start = folder_of(name).size();
  std::vector<std::size_t> in_file_order(ranks_.data() + first, ranks_.data() + last);
  std::ranges::sort(in_file_order);
  std::unordered_set<std::string> seen;
  for (const std::size_t rank : in_file_order) {
    const std::string& entry = names()[rank];
    std::string child = of_leaves ? entry : entry.substr(0, entry.find('/', start));
    if (!seen.insert(child).second) continue;
    std::string key = unescape_key(std::string_view(child).substr(start));
    found.emplace_back(std::move(child), std::move(key));
  }
  return found;
}

void TreeReader::integer_key(const std::string& name, const std::string& key, Type type,
                             void* number) const {
  const char* const end = key.data() + key.size();
  const bool is_valid = with_native(type, [&]<class T>(T value) {
    if constexpr (Integer<T>) {
      const auto [stop, error] = std::from_chars(key.data(), end, value);
      std::memcpy(number, &value, sizeof(T));
      return error == std::errc{} && stop == end;
    } else {
      *static_cast<bool*>(number) = key == "1";
      return key == "0" || key == "1";
    }
  });
  if (!is_valid) refuse(name, detail::text("the map's keys are of the type {}", name_of(type)));
}

void TreeReader::refuse(const std::string& name, const std::string& cause) const {
  throw IoError(detail::text("cannot load {} in \"{}\": {}. {}",
                             name.empty() ? "the tree" : quoted_name(name), path(), cause,
                             list_entries(file_)));
}

void TreeReader::finish() const {
  const auto unused = std::ranges::count(is_used_, false);
  if (unused == 0) return;
  const std::string& first = sorted_[std::ranges::find(is_used_, false) - is_used_.begin()];
  throw IoError(detail::text(
      "cannot load \"{}\": the tree has no member for its entry {}{}. Add a member of that name, "
      "or load single entries with load<T>(path, name). {}",
      path(), excerpt(first, 200), unused > 1 ? detail::text(", nor for {} more", unused - 1) : "",
      list_entries(file_)));
}

Device EntriesOf<Device>::read(TreeReader& in, const std::string& name) {
  try {
    return device(in.bytes(name));
  } catch (const PlaceError& error) {
    in.refuse(name, text("it names a device that cannot be used here ({})", error.what()));
  }
}

Place EntriesOf<Place>::read(TreeReader& in, const std::string& name) {
  const auto memory = read_tree<Memory>(in, child_name(name, "memory"));
  if (memory > Memory::unified) in.refuse(name, "it names no kind of memory");
  return {read_tree<Device>(in, child_name(name, "device")), memory};
}

}  // namespace weft::detail
