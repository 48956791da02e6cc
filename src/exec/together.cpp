// Several formulas as one routine, outside any trace.
#include "exec/together.hpp"

#include "exec/execute.hpp"
#include "exec/routine.hpp"
#include "graph/key_writer.hpp"
#include "passes/simplify.hpp"
#include "support/fork.hpp"
#include "support/lru_cache.hpp"

namespace weft::detail {

std::vector<Tensor> execute_together(const Formulas& results, Place place) {
  auto& cache =
      immortal([] { return new LruCache<Hash, const Routine>(1024, std::size_t{256} << 20); });
  Context& context = context_of(place.device);
  Function function;
  Ports ports;
  KeyWriter key;
  std::vector<Routine::Argument> arguments;
  std::vector<const Tensor*> inputs;
  function.results = rewritten(results, [&](const Formula& node) {
    const auto* input = node->as<node::Input>();
    if (input == nullptr) return node;
    check_real(input->tensor);
    check_fresh(*input);
    if (count_of(node->shape) == 0) return zeros_like(node);
    inputs.push_back(&input->tensor);
    arguments.push_back({{input->tensor.storage.get(), input->tensor.address}});
    ports.parameters.push_back({input->tensor.layout, misalignment(input->tensor)});
    key.add_placement(input->tensor);
    return function.parameters.emplace_back(make_parameter(node->type, node->shape));
  });
  key.add_hash(hash_of(function));
  key.add(place.device.backend(), place.device.number());

  std::vector<Tensor> made;
  std::vector<Buffer> buffers;
  for (const Formula& result : results) {
    const Tensor& tensor = made.emplace_back(allocate_dense(result->type, result->shape, place));
    buffers.push_back({tensor.storage.get(), tensor.address});
    ports.results.push_back({tensor.layout});
  }
  std::shared_ptr<const Routine> routine = cache.find(key.hash());
  if (!routine) {
    routine = std::make_shared<Routine>(simplified(function), std::move(ports), context);
    cache.insert(key.hash(), routine, routine->bytes());
  }
  MarkedWork work(context, routine->checks());
  for (const Tensor* input : inputs) work.reads(*input);
  for (const Tensor& tensor : made) work.writes(tensor);
  routine->run(work, arguments, buffers);
  work.raise_if_due();
  return made;
}

}  // namespace weft::detail
