// Hashes a traced function's statements for its trial.
#include "frontend/jit/transcript.hpp"

#include "frontend/jit/trace.hpp"
#include "graph/key_writer.hpp"
#include "graph/walk.hpp"

namespace weft::detail {

Hash Transcript::hash_of_view(const Tensor& tensor) const {
  KeyWriter writer;
  writer.add(tensor.layout.type);
  writer.add_list(tensor.layout.shape);
  const Storage* storage = tensor.storage.get();
  // Memory that the function wraps itself may move between trials, so only its elements are noted.
  if (storage == nullptr || (storage->traced().level == 0 && !storage->form().is_known))
    return writer.hash();
  writer.add_list(tensor.layout.strides);
  writer.add(reinterpret_cast<std::intptr_t>(tensor.address));
  if (storage->traced().level == 0) writer.add(reinterpret_cast<std::intptr_t>(storage));
  else if (Trace::current()->knows(storage->traced().level))
    writer.add(cells_[storage->traced().cell].name);
  return writer.hash();
}

void Transcript::note(const Tensor& tensor) {
  if (is_kept()) trial_.note(hash_of_view(tensor));
}

// Each node is hashed with its operands' hashes, so that it does not matter which nodes are shared.
void Transcript::note(const Formula& formula) {
  if (!is_kept()) return;
  const auto visit = [&](const Formula& node, std::span<Hash> operands) {
    if (const auto named = names_.find(node); named != names_.end()) return Hash{named->second, 0};
    if (const auto* input = node->as<node::Input>()) return hash_of_view(input->tensor);
    KeyWriter writer;
    writer.add_node(*node);
    writer.add_value(*node);
    for (const Hash& operand : operands) writer.add_hash(operand);
    return writer.hash();
  };
  trial_.note(walk<Hash>({formula}, {}, visit)[0]);
}

void Transcript::note_bytes(const void* bytes, std::size_t count) {
  if (is_kept()) trial_.note(hash_bytes(bytes, count));
}

void Transcript::name(const Formula& parameter) {
  if (is_kept()) names_[parameter] = trial_.new_name();
}

}  // namespace weft::detail
