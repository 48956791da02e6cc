// Makes entries, finds them by name, and describes them in messages.
#include "weft/detail/entries.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "frontend/arrays/statements.hpp"
#include "io/converter.hpp"
#include "io/transfer.hpp"
#include "support/text.hpp"
#include "weft/detail/elements.hpp"
#include "weft/detail/formula.hpp"

namespace weft::detail {
namespace {

/// The items of an array of `std::array`s, whose extents become the last axes.
Formula items_of(Formula arrays, const Dtype& dtype) {
  const Type type = item_type(arrays->type, dtype);
  Shape shape = arrays->shape;
  for (const std::int64_t extent : dtype.shape) shape.push_back(extent);
  check_shape(shape, "save");

  if (arrays->as<node::Input>() == nullptr) {
    // A formula stays lazy, unless it has so many items that the kernel would compile slowly.
    constexpr std::int64_t max_stacked = 32;
    if (count_of(dtype.shape) <= max_stacked) {
      std::vector<Formula> items;
      for (int offset = 0; offset < size_of(arrays->type); offset += size_of(type))
        items.push_back(extract(arrays, offset, type));
      return reshape(stack(std::move(items), -1), shape);
    }
    arrays = read(evaluate(arrays));
  }
  const node::Input& input = *arrays->as<node::Input>();
  check_fresh(input);
  Tensor items = input.tensor;
  items.layout.type = type;
  items.layout.shape = shape;
  for (const std::int64_t stride : dense_layout(type, dtype.shape).strides)
    items.layout.strides.push_back(stride);
  return read(items);
}

constexpr std::size_t max_shown_name_bytes = 200;

bool is_presentable(const std::string& name) {
  return name.size() <= max_shown_name_bytes &&
         std::ranges::none_of(name, [](unsigned char c) { return c < ' ' || c == 0x7f; });
}

}  // namespace

Entry array_entry(std::string name, const Formula& values, Dtype dtype) {
  refuse_while_tracing("An array is read (by item, to_vector, printing or save)");
  Formula items = dtype.shape.rank() == 0 ? values : items_of(values, dtype);
  dtype.shape = {};
  return {std::move(name), std::move(items), std::move(dtype), {}};
}

Tensor load_entry(EntryReader& file, const std::optional<std::string>& name,
                  const LoadRequest& request) {
  if (name) return file.load(*name, request);
  if (file.names().size() == 1) return file.load(file.names()[0], request);
  const auto has = [&](const char* entry) { return std::ranges::count(file.names(), entry) > 0; };
  const char* cure = file.names().empty() ? "" : " Name the one to load, or use load_tree.";
  if (has("format") && has("shape") && has("data"))
    cure = " Those are a sparse matrix's; use sparse::load_npz.";
  throw IoError(
      text("cannot load \"{}\" as one array. {}{}", file.path(), list_entries(file), cure));
}

void refuse_missing(const EntryReader& file, const std::string& name) {
  throw IoError(text("\"{}\" has no entry \"{}\". {}", file.path(), name, list_entries(file)));
}

std::string quoted_name(const std::string& name) {
  return is_presentable(name) ? '"' + name + '"' : excerpt(name, max_shown_name_bytes);
}

std::string list_entries(const EntryReader& file) { return list_entries(file.names()); }

std::string list_entries(const std::vector<std::string>& names) {
  constexpr std::size_t max_listed = 100;
  if (names.empty()) return "It has no entries.";
  std::vector<std::string> listed;
  for (std::size_t i = 0; i < std::min(names.size(), max_listed); ++i)
    listed.push_back(quoted_name(names[i]));
  if (names.size() > max_listed) listed.push_back(text("and {} more", names.size() - max_listed));
  return text("Its {} {}.", names.size() == 1 ? "only entry is" : "entries are",
              join(listed, ", "));
}

std::string describe(const Dtype& dtype) {
  std::vector<std::string> fields;
  fields.reserve(dtype.fields.size());
  for (const Dtype& field : dtype.fields)
    fields.push_back((is_presentable(field.name) ? field.name : quoted_name(field.name)) + ": " +
                     describe(field));
  std::string whole = fields.empty() ? name_of(dtype.type) : "{" + join(fields, ", ") + "}";
  for (const std::int64_t extent : dtype.shape) whole += text("[{}]", extent);
  return whole;
}

}  // namespace weft::detail
