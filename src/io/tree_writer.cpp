// Makes the entries of a tree's leaves.
#include <algorithm>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "frontend/arrays/statements.hpp"
#include "io/limits.hpp"
#include "io/unicode.hpp"
#include "support/integers.hpp"
#include "weft/checkpoint.hpp"

namespace weft::detail {
namespace {

/// As `numpy.savez` names an array that has no name.
std::string leaf_name(const std::string& name) { return name.empty() ? "arr_0" : name; }

}  // namespace

TreeWriter::TreeWriter() { refuse_while_tracing("A tree is saved"); }

void TreeWriter::array(const std::string& name, const Formula& values, const Dtype& dtype) {
  entries.push_back(array_entry(leaf_name(name), values, dtype));
}

void TreeWriter::plain(const std::string& name, const void* elements, const Shape& shape, Type type,
                       const Dtype& dtype, bool outlive_the_save) {
  const Layout layout = dense_layout(type, shape);
  const bool borrows = outlive_the_save && count_of(shape) > 0;
  array(name, input_of(borrows ? borrow_host(elements, layout) : copy_of(elements, layout)), dtype);
}

Tensor TreeWriter::copy_of(const void* elements, const Layout& layout) {
  constexpr std::int64_t block_bytes = 64 << 10, alignment = 16;
  const std::int64_t size = byte_count(layout), taken = round_up(size, alignment);
  if (!block_ || std::ssize(room_) < taken) {
    const Tensor bytes = allocate_dense(Type::u8, {std::max(taken, block_bytes)}, cpu());
    block_ = bytes.storage;
    room_ = {static_cast<std::byte*>(expose(bytes, Exposure::host, true, 1)),
             static_cast<std::size_t>(bytes.layout.shape[0])};
  }
  Tensor copy{block_, room_.data(), layout};
  std::copy_n(static_cast<const std::byte*>(elements), size, room_.data());
  room_ = room_.subspan(taken);
  return copy;
}

void TreeWriter::text(const std::string& name, std::string_view bytes) {
  // NumPy's strings are Unicode, and lose their trailing nulls; HDF5's end at the first null.
  if (std::ssize(bytes) <= max_text_characters && is_utf8(bytes) &&
      bytes.find('\0') == std::string_view::npos)
    entries.push_back({leaf_name(name), nullptr, {}, std::string(bytes)});
  else plain(name, bytes.data(), {bytes.size()}, Type::u8, dtype_of(Type::u8));
}

void TreeWriter::marker(const std::string& name, std::string_view part) {
  plain(child_name(name, part), nullptr, {0}, Type::u8, dtype_of(Type::u8));
}

void write_sparse(TreeWriter& out, const std::string& name, const SparseFormulas& a) {
  if (a.shape.empty()) throw ShapeError("save_npz: the matrix is default-constructed.");
  out.text(child_name(name, "format"), "csr");
  out.plain(child_name(name, "shape"), a.shape.data(), {2}, Type::i64, dtype_of(Type::i64));
  for (const auto& [part, values] :
       {std::pair("indptr", a.starts), {"indices", a.columns}, {"data", a.values}})
    out.array(child_name(name, part), values, dtype_of(values->type));
}

void save_sparse_npz(const std::string& path, const SparseFormulas& a) {
  TreeWriter out;
  write_sparse(out, "", a);
  save_entries(path, out.entries);
}

void EntriesOf<Device>::write(TreeWriter& out, const std::string& name, Device device) {
  out.text(name, device.name());
}

void EntriesOf<Place>::write(TreeWriter& out, const std::string& name, Place place) {
  write_tree(out, child_name(name, "device"), place.device);
  write_tree(out, child_name(name, "memory"), place.memory);
}

}  // namespace weft::detail
