// Makes the entries of a tree's leaves.
#include <cstring>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "frontend/arrays/statements.hpp"
#include "io/limits.hpp"
#include "io/unicode.hpp"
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
  const std::size_t size = byte_count(layout);
  const bool borrows = outlive_the_save && size > 0;
  const Tensor host = borrows ? borrow_host(elements, layout) : allocate_dense(type, shape, cpu());
  if (!borrows && size > 0) std::memcpy(expose(host, Exposure::host, true, -1), elements, size);
  array(name, input_of(host), dtype);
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
