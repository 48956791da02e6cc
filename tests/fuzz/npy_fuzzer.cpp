// A .npy file is refused, or loads to the bytes that a plain loop finds in it.
#include "fuzzing.hpp"
#include "io/npy_header.hpp"
#include "weft/io.hpp"

namespace fuzzing {
namespace {

NpyHeader header_of(const std::string& path) {
  File file = File::open_to_read(path);
  return read_npy_header(file, path);
}

std::string_view payload_of(std::string_view input) {
  const int digits = input[6] == 1 ? 2 : 4;
  std::size_t length = 0;
  for (int i = 0; i < digits; ++i) length += std::size_t{input[8 + i] & 0xffU} << (8 * i);
  return input.substr(8 + digits + length);
}

std::string row_major(const NpyHeader& header, std::string_view payload) {
  const int size = size_of(header.type), part = size_of(real_type(header.type));
  std::string elements;
  for (std::int64_t index = 0; index < count_of(header.shape); ++index) {
    std::int64_t turned = 0, rest = index;
    for (int axis = header.shape.rank(); axis-- > 0; rest /= header.shape[axis])
      turned = turned * header.shape[axis] + rest % header.shape[axis];
    for (int byte = 0; byte < size; ++byte)
      elements += payload.at((header.fortran_order ? turned : index) * size +
                             (header.big_endian ? byte ^ (part - 1) : byte));
  }
  return elements;
}

}  // namespace

void try_input(std::string_view input) {
  const MemoryFile file(input);
  NpyHeader header;
  try {
    header = header_of(file.path());
  } catch (const IoError& error) {
    return require_readable(error);
  }
  const std::string elements = row_major(header, payload_of(input));
  const auto require_elements = [&](const std::string& path) {
    const Tensor loaded = load_npy(path, header.type, cpu());
    require(loaded.layout.shape == header.shape, "the shape is the header's");
    require(elements ==
                std::string_view(reinterpret_cast<const char*>(loaded.address), elements.size()),
            "the elements are the file's");
  };
  require_elements(file.path());
  require_elements(MemoryFile(npy_header_bytes(header.type, header.shape) + elements).path());
}

}  // namespace fuzzing
