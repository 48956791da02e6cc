// Packs and unpacks pieces, and waits for the streams that use them.
#include "mpi/stage.hpp"

#include "core/layout.hpp"
#include "device/runtime/marked_work.hpp"
#include "weft/mpi.hpp"

namespace weft::detail::mpi {

Place staging_place(Device device) {
  return {device, weft::mpi::is_gpu_aware(device) ? Memory::device : Memory::pinned};
}

std::unique_ptr<DeviceScope> enter(Device device) { return context_of(device).driver().enter(); }

Tensor stored(const Formula& formula) {
  const auto* input = formula->as<node::Input>();
  if (input == nullptr) return evaluate(formula);
  check_real(input->tensor);
  check_fresh(*input);
  return input->tensor;
}

std::vector<IndexMap> pieces_of(const Shape& shape, std::int64_t max_elements) {
  std::vector<IndexMap> pieces;
  for_each_slab(shape, max_elements, [&](const IndexMap& piece) { pieces.push_back(piece); });
  return pieces;
}

void Stage::choose_memory(const Tensor& piece) {
  piece_ = dense_ = piece;
  const Storage& storage = *piece.storage;
  const Place place = staging_place(storage.place().device);
  if (is_dense(piece.layout) && (storage.is_on_host() || storage.place() == place)) return;
  const Layout layout = dense_layout(piece.layout.type, piece.layout.shape);
  if (!buffer_.storage || byte_count(buffer_.layout) < byte_count(layout))
    buffer_ = allocate_dense(layout.type, layout.shape, place);
  dense_ = {buffer_.storage, buffer_.address, layout};
}

const std::byte* Stage::to_send(const Tensor& piece) {
  choose_memory(piece);
  if (dense_.storage != piece.storage) execute(dense_, input_of(piece));
  dense_.storage->wait_for_host(Intent::read);
  raise_if_marked(dense_);
  return dense_.address;
}

std::byte* Stage::to_receive(const Tensor& piece) {
  choose_memory(piece);
  dense_.storage->wait_for_host(Intent::write);
  is_open_ = true;
  return dense_.address;
}

void Stage::received() {
  if (!std::exchange(is_open_, false)) return;
  dense_.storage->note_write(dense_);
  clear_marks(dense_);
  if (dense_.storage != piece_.storage) execute(piece_, input_of(dense_));
}

}  // namespace weft::detail::mpi
