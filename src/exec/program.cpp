// Finds and runs the plans of statements.
#include "exec/program.hpp"

#include "support/fork.hpp"
#include "support/lru_cache.hpp"

namespace weft::detail {
namespace {

struct StatementSource {
  Buffer buffer(Slot slot) const {
    if (slot.role == Slot::Role::temporary)
      return {&temporaries[slot.index].value(), temporaries[slot.index]->address()};
    const Tensor& tensor =
        slot.role == Slot::Role::input ? graph.inputs()[slot.index]->tensor : result;
    return {tensor.storage.get(), tensor.address};
  }
  const std::byte* scalar(Slot slot) const { return graph.arguments()[slot.index]->bits.data(); }
  std::uint64_t* status() const { return status_word; }

  const Graph& graph;
  const Tensor& result;
  std::span<std::optional<Storage>> temporaries;
  std::uint64_t* status_word;
};

}  // namespace

std::shared_ptr<const Program> Program::find(const Graph& graph, const Tensor& result) {
  auto& cache =
      immortal([] { return new LruCache<Hash, const Program>(1024, std::size_t{256} << 20); });
  Context& context = result.storage->context();
  const Hash key = graph.key(result, context.device());
  if (auto known = cache.find(key)) return known;
  auto program = std::make_shared<const Program>(
      make_plan(graph, result, context.driver().info().target), context);
  cache.insert(key, program, program->loaded_.bytes);
  return program;
}

void Program::run(const Graph& graph, const Tensor& result, std::uint64_t* status) const {
  Context& context = result.storage->context();
  const Provisions provisions(plan(), context);
  std::vector<std::optional<Storage>> temporaries(plan().temporaries.size());
  for (std::size_t number = 0; number < plan().steps.size(); ++number) {
    const Step& step = plan().steps[number];
    for (const Binding& binding : step.bindings) {
      if (binding.slot.role != Slot::Role::temporary || temporaries[binding.slot.index]) continue;
      temporaries[binding.slot.index].emplace(context.device(),
                                              plan().temporaries[binding.slot.index].bytes);
    }
    const StatementSource source{graph, result, temporaries, status};
    if (step.call) {
      Storage work_area(context.device(), provisions.calls[*step.call].work_bytes);
      run_step(loaded_, step, source, provisions, {&work_area, work_area.address()}, context);
    } else {
      run_step(loaded_, step, source, provisions, {}, context);
    }
    for (const Binding& binding : step.bindings) {
      if (binding.slot.role == Slot::Role::temporary &&
          plan().temporaries[binding.slot.index].last_step == number)
        temporaries[binding.slot.index].reset();
    }
  }
}

}  // namespace weft::detail
