// Loads and saves .npy files, through a bounded buffer.
#include <algorithm>

#include "core/layout.hpp"
#include "exec/execute.hpp"
#include "io/npy_header.hpp"
#include "plan/pipeline.hpp"
#include "support/text.hpp"
#include "weft/io.hpp"

namespace weft::detail {
namespace {

void to_native(std::span<std::byte> bytes, const NpyHeader& header) {
  const std::size_t size = size_of(real_type(header.type));
  for (std::size_t i = 0; header.big_endian && i < bytes.size(); i += size)
    std::ranges::reverse(bytes.subspan(i, size));
}

}  // namespace

void save_npy(const std::string& path, const Formula& formula) {
  const Formula source = fuses_whole(Graph(formula)) ? formula : read(evaluate(formula));
  Replacement replacement(path);
  File& file = replacement.file();
  file.write(npy_header_bytes(source->type, source->shape));
  std::vector<char> buffer;
  for_each_slab(source->shape, slab_elements(source->type), [&](const IndexMap& slab) {
    buffer.resize(count_of(slab.shape) * size_of(source->type));
    read_out(reindex(source, slab), buffer.data());
    file.write({buffer.data(), buffer.size()});
  });
  replacement.publish();
}

Tensor load_npy(const std::string& path, Type type, Place place) {
  File file = File::open_to_read(path);
  const NpyHeader header = read_npy_header(file, path);
  if (!widens(header.type, type)) {
    throw IoError(text(
        "cannot load \"{}\" as {}: it holds {}, and that would narrow. Load it as {}, then cast.",
        path, name_of(type), name_of(header.type), name_of(header.type)));
  }
  Tensor result = allocate(type, header.shape, place);
  const Tensor in_file_order =
      header.fortran_order ? reindexed(result, transpose_map(header.shape)) : result;
  std::vector<std::byte> buffer;
  for_each_slab(in_file_order.layout.shape, slab_elements(type), [&](const IndexMap& slab) {
    const Layout layout = dense_layout(header.type, slab.shape);
    buffer.resize(byte_count(layout));
    file.read(buffer.data(), buffer.size());
    to_native(buffer, header);
    assign(reindexed(in_file_order, slab), read(borrow_host(buffer.data(), layout)));
  });
  return result;
}

}  // namespace weft::detail
