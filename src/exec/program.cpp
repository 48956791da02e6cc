// Finds, binds and runs plans.
#include "exec/program.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/lru_cache.hpp"
#include "base/tally.hpp"
#include "exec/kernels.hpp"

namespace weft::detail {

std::shared_ptr<const Program> Program::find(const Graph& graph, const Tensor& result) {
  static auto& cache = *new LruCache<Hash, const Program>(1024, std::size_t{256} << 20);
  Context& context = result.storage->context();
  const Hash key = graph.key(result, context.device());
  if (auto known = cache.find(key)) return known;
  auto program = std::make_shared<const Program>(
      make_plan(graph, result, context.driver().info().target), context);
  cache.insert(key, program, program->bytes_);
  return program;
}

Program::Program(Plan plan, Context& context) : plan_(std::move(plan)) {
  const std::vector<ir::Kernel> kernels = std::exchange(plan_.kernels, {});
  const LoadedKernels loaded = load_kernels(kernels, context);
  for (std::size_t i = 0; i < kernels.size(); ++i)
    kernels_.push_back({loaded.modules[i], kernels[i].group_size});
  bytes_ = loaded.bytes;
  for (const FourierTable& table : plan_.tables)
    bytes_ += table.rows->lengths.size() * sizeof(std::int64_t);
  for (const Step& step : plan_.steps)
    bytes_ += sizeof step + step.arguments.size() + step.bindings.size() * sizeof(Binding);
}

void Program::run(const Graph& graph, const Tensor& result) const {
  Context& context = result.storage->context();
  const FourierPlans fourier(plan_, context);
  std::vector<std::optional<Storage>> temporaries(plan_.temporaries.size());
  for (std::size_t number = 0; number < plan_.steps.size(); ++number) {
    const Step& step = plan_.steps[number];
    for (const Binding& binding : step.bindings) {
      if (binding.slot.role != Slot::Role::temporary || temporaries[binding.slot.index]) continue;
      temporaries[binding.slot.index].emplace(context.device(),
                                              plan_.temporaries[binding.slot.index].bytes);
    }
    launch(step, graph, result, temporaries, fourier);
    for (const Binding& binding : step.bindings) {
      if (binding.slot.role == Slot::Role::temporary &&
          plan_.temporaries[binding.slot.index].last_step == number) {
        temporaries[binding.slot.index].reset();
      }
    }
  }
}

void Program::launch(const Step& step, const Graph& graph, const Tensor& result,
                     std::span<std::optional<Storage>> temporaries,
                     const FourierPlans& fourier) const {
  alignas(16) std::byte arguments[most_argument_bytes];
  std::ranges::copy(step.arguments, arguments);
  Context& context = result.storage->context();
  LibraryPlan* library =
      step.library_fft ? fourier.library_plans[*step.library_fft].get() : nullptr;
  std::optional<Storage> work_area;
  if (library != nullptr) work_area.emplace(context.device(), library->work_bytes());
  std::shared_lock<std::shared_mutex> open;
  std::uint64_t* reports = graph.checks_indices() ? context.mailbox().words() : nullptr;
  if (reports != nullptr) open = context.mailbox().hold_open();
  Submission work(context);
  for (const Binding& binding : step.bindings) {
    const auto bind = [&](Storage& storage, const std::byte* address, Intent intent) {
      work.use(storage, intent);
      // With derived counters, the first element's place may lie outside the block; hence an
      // integer.
      const std::intptr_t pointer = reinterpret_cast<std::intptr_t>(address) + binding.offset;
      std::memcpy(arguments + binding.position, &pointer, sizeof pointer);
    };
    const std::size_t index = binding.slot.index;
    if (binding.slot.role == Slot::Role::argument) {
      std::memcpy(arguments + binding.position,
                  graph.arguments()[index]->bits.data() + binding.offset, binding.size);
    } else if (binding.slot.role == Slot::Role::input) {
      bind(*graph.inputs()[index]->tensor.storage, graph.inputs()[index]->tensor.address,
           Intent::read);
    } else if (binding.slot.role == Slot::Role::reports) {
      std::memcpy(arguments + binding.position, &reports, sizeof reports);
    } else if (binding.slot.role == Slot::Role::table) {
      bind(*fourier.tables[index], fourier.tables[index]->address(), Intent::read);
    } else if (binding.slot.role == Slot::Role::result) {
      bind(*result.storage, result.address, Intent::write);
    } else {
      bind(*temporaries[index], temporaries[index]->address(), Intent::write);
    }
  }
  tally.launches.fetch_add(1, std::memory_order_relaxed);
  if (library != nullptr) {
    void* ends[2];
    std::memcpy(ends, arguments, sizeof ends);
    work.use(*work_area, Intent::write);
    return library->run(plan_.library_ffts[*step.library_fft], ends[0], ends[1],
                        work_area->address(), work);
  }
  if (step.cleared) {
    context.driver().fill(temporaries[*step.cleared]->address(), std::byte{},
                          plan_.temporaries[*step.cleared].bytes, work.stream());
  }
  const Loaded& kernel = kernels_[step.kernel];
  context.driver().launch(kernel.module,
                          {step.groups, kernel.group_size, {arguments, step.arguments.size()}},
                          work.stream());
}

}  // namespace weft::detail
