// A .npy file is refused, or loads to the bytes that a plain loop finds in it. A header that Weft
// writes for its elements describes the same ones.
#include "fuzzing.hpp"
#include "string_input.hpp"
#include "weft/io.hpp"

namespace fuzzing {
namespace {

std::string row_major(const StoredArray& array, std::string_view payload) {
  const int size = size_of(array.dtype.type), part = size_of(real_type(array.dtype.type));
  std::string elements;
  for (std::int64_t index = 0; index < count_of(array.shape); ++index) {
    std::int64_t turned = 0, rest = index;
    for (int axis = array.shape.rank(); axis-- > 0; rest /= array.shape[axis])
      turned = turned * array.shape[axis] + rest % array.shape[axis];
    for (int byte = 0; byte < size; ++byte)
      elements += payload.at((array.fortran_order ? turned : index) * size +
                             (array.dtype.big_endian ? byte ^ (part - 1) : byte));
  }
  // A bool is true for any byte but 0.
  if (array.dtype.type == static_type_of<bool>)
    for (char& byte : elements) byte = static_cast<char>(byte != 0);
  return elements;
}

bool have_same_layout(const Dtype& a, const Dtype& b) {
  return a.size == b.size && a.offset == b.offset && a.shape == b.shape && a.type == b.type &&
         std::ranges::equal(a.fields, b.fields, have_same_layout);
}

Dtype with_plain_names(Dtype dtype) {
  dtype.name = "x";
  for (Dtype& field : dtype.fields) field = with_plain_names(field);
  return dtype;
}

}  // namespace

void try_input(std::string_view input) {
  const MemoryFile file(input);
  StringInput bytes(input);
  NpyHeader header;
  try {
    header = read_npy_header(bytes);
    open_entries(file.path())->text(unnamed_entry);
    open_entries(file.path())->describe(unnamed_entry);
  } catch (const IoError& error) {
    return require_readable(error);
  }
  const StoredArray& array = header.array;
  const std::string rewritten = npy_header_bytes(with_plain_names(array.dtype), array.shape);
  if (!array.dtype.fields.empty()) {
    const MemoryFile again(rewritten + std::string(bytes.rest()));
    require(
        have_same_layout(open_entries(again.path())->describe(unnamed_entry).first, array.dtype),
        "a struct's fields keep their places");
    return;
  }
  const std::string elements = row_major(array, bytes.rest());
  const auto require_elements = [&](const std::string& path) {
    const Type type = array.dtype.type;
    const Tensor loaded = open_entries(path)->load(unnamed_entry, {type, dtype_of(type), cpu()});
    require(loaded.layout.shape == array.shape, "the shape is the header's");
    require(elements ==
                std::string_view(reinterpret_cast<const char*>(loaded.address), elements.size()),
            "the elements are the file's");
  };
  require_elements(file.path());
  require_elements(MemoryFile(rewritten + elements).path());
}

}  // namespace fuzzing
