// Fills in a step's arguments, and queues it. Statements and whole functions share this.
#pragma once

#include <algorithm>
#include <cstring>

#include "device/runtime/profiler.hpp"
#include "exec/provisions.hpp"
#include "support/tally.hpp"

namespace weft::detail {

/// Elements in memory, as a step needs them.
struct Buffer {
  Storage* storage = nullptr;
  std::byte* address = nullptr;
};

/// A plan with its kernels loaded on a device, and without their IR.
class LoadedPlan {
 public:
  struct Kernel {
    std::shared_ptr<Module> module;
    int group_size;
    std::string name;
    std::vector<std::uint32_t> read_only;  ///< the positions of its pointers to const
  };

  LoadedPlan(Plan whole, Context& context);

  const Kernel& kernel_of(const Step& step) const { return kernels_[step.kernel]; }
  /// Of its kernel or its library's call.
  std::string_view name_of(const Step& step) const;

  Plan plan;
  std::size_t bytes = 0;

 private:
  std::vector<Kernel> kernels_;
};

/// The distinct bytes that the step reads plus those that it writes, or `unknown_bytes`.
std::int64_t traffic_of(const Step& step, const std::function<Buffer(Slot)>& buffer);

/// `source.buffer(slot)` gives an input, a temporary or a result, `source.scalar(slot)` bytes, and
/// `source.status()` the word in which kernels report.
template <class Source>
void bind_step(const Step& step, const Source& source, const Provisions& provisions,
               std::uint64_t* print_buffer, Submission& work, std::byte* arguments) {
  if (!step.arguments.empty()) std::memcpy(arguments, step.arguments.data(), step.arguments.size());
  for (const Binding& binding : step.bindings) {
    const auto [role, index] = binding.slot;
    if (role == Slot::Role::argument || role == Slot::Role::literal) {
      std::memcpy(arguments + binding.position, source.scalar(binding.slot) + binding.offset,
                  binding.size);
    } else if (role == Slot::Role::status || role == Slot::Role::print_buffer) {
      std::uint64_t* const words = role == Slot::Role::status ? source.status() : print_buffer;
      std::memcpy(arguments + binding.position, &words, sizeof words);
    } else {
      const Buffer buffer = role == Slot::Role::table ? Buffer{provisions.tables[index].get(),
                                                               provisions.tables[index]->address()}
                                                      : source.buffer(binding.slot);
      work.use(*buffer.storage, role == Slot::Role::input || role == Slot::Role::table
                                    ? Intent::read
                                    : Intent::write);
      // With derived counters, the first element's place may lie outside the block; hence an
      // integer.
      const std::intptr_t pointer =
          reinterpret_cast<std::intptr_t>(buffer.address) + binding.offset;
      std::memcpy(arguments + binding.position, &pointer, sizeof pointer);
    }
  }
}

/// A kernel, or a library's call, which takes the work area.
template <class Source>
void run_step(const LoadedPlan& loaded, const Step& step, const Source& source,
              const Provisions& provisions, Buffer work_area, Context& context) {
  alignas(16) std::byte arguments[max_argument_bytes];
  std::shared_lock<SharedMutex> open;
  std::uint64_t* print_buffer = loaded.plan.prints ? context.print_buffer().words() : nullptr;
  if (print_buffer != nullptr) open = context.print_buffer().hold_open();
  Submission work(context);
  bind_step(step, source, provisions, print_buffer, work, arguments);
  tally.launches.fetch_add(1, std::memory_order_relaxed);
  const auto bytes = [&] {
    return traffic_of(step, [&](Slot slot) { return source.buffer(slot); });
  };
  if (step.call) {
    void* operands[max_library_operands];
    std::memcpy(operands, arguments, step.bindings.size() * sizeof(void*));
    work.use(*work_area.storage, Intent::write);
    return timed(&work, loaded.name_of(step), bytes,
                 [&] { provisions.calls[*step.call].run(operands, work_area.address, work); });
  }
  if (step.cleared) {
    timed_fill(work, source.buffer({Slot::Role::temporary, *step.cleared}).address, std::byte{},
               loaded.plan.temporaries[*step.cleared].bytes);
  }
  const LoadedPlan::Kernel& kernel = loaded.kernel_of(step);
  timed(&work, kernel.name, bytes, [&] {
    context.driver().launch(kernel.module,
                            {step.groups, kernel.group_size, {arguments, step.arguments.size()}},
                            work.stream());
  });
}

}  // namespace weft::detail
