// Records, binds and launches a user's kernel.
#include "exec/user_kernel.hpp"

#include <algorithm>
#include <cstring>

#include "base/fork.hpp"
#include "base/layout.hpp"
#include "base/lru_cache.hpp"
#include "base/settings.hpp"
#include "base/tally.hpp"
#include "base/text.hpp"
#include "exec/execute.hpp"
#include "exec/kernels.hpp"
#include "kernel/emit.hpp"
#include "kernel/number.hpp"
#include "runtime/profiler.hpp"
#include "schedule/step_writer.hpp"

namespace weft::detail {
namespace {

using Of = Supply::Of;

constexpr std::int64_t most_group_items = 1024;
constexpr std::int64_t narrow_limit = (std::int64_t{1} << 31) - (1 << 20);

/// A range of rank 0 is one item.
Shape at_least_one_axis(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

/// Groups along each axis if there are groups, else items.
Shape steps_of(const KernelCall& call) {
  Shape steps = at_least_one_axis(*call.range);
  for (int axis = 0; call.has_groups && axis < call.group->rank(); ++axis)
    steps[axis] = divide_up(steps[axis], (*call.group)[axis]);
  return steps;
}

std::string label_of(const KernelIdentity& identity) {
  const std::string_view file = identity.file;
  return text("the kernel {}at {}:{}", identity.name.empty() ? "" : identity.name + " ",
              file.substr(file.rfind('/') + 1), identity.line);
}

ArgumentForm array_form(const Tensor& array) {
  const Layout& layout = array.layout;
  std::int64_t low_bits = misalignment(array) | size_of(layout.type) | pack_bytes;
  for (const std::int64_t stride : layout.strides) low_bits |= stride;
  return {layout.type, layout.shape.rank(),
          !layout.shape.empty() && layout.strides.back() == size_of(layout.type),
          lowest_bit(low_bits)};
}

Hash key_of(const KernelCall& call, const KernelForm& form, Device device) {
  SmallVector<std::int64_t, 64> words;
  const auto add = [&](auto... numbers) {
    (words.push_back(static_cast<std::int64_t>(numbers)), ...);
  };
  add(call.identity.number, reinterpret_cast<std::intptr_t>(call.signature), device.backend(),
      device.number(), form.narrow, form.rank);
  for (const ArgumentForm& argument : form.arguments)
    add(argument.type, argument.rank, argument.unit_step, argument.alignment);
  if (form.group) words.append(form.group->data(), form.group->size());
  return hash_words(words);
}

/// Tells two recordings apart.
Hash fingerprint_of(const RecordedKernel& recorded, const Target& target) {
  std::string whole = ir::emit(recorded.kernel, target);
  for (const PrintFormat& format : recorded.formats) whole += text(" {}", format_number(format));
  return hash_text(whole);
}

class LoadedKernel {
 public:
  LoadedKernel(RecordedKernel recorded, const KernelCall& call, Context& context)
      : fingerprint(fingerprint_of(recorded, context.driver().info().target)),
        recorded_(std::move(recorded)),
        label_(label_number(label_of(call.identity)) << fault_label_shift) {
    const LoadedKernels loaded = load_kernels({recorded_.kernel}, context);
    module_ = loaded.modules[0];
    bytes = loaded.bytes;
    for (const PrintFormat& format : recorded_.formats) formats_.push_back(format_number(format));
    // A task should last some microseconds. A loop is taken to turn a few hundred times.
    std::int64_t cost = 1;
    walk(recorded_.kernel, recorded_.kernel.body, [&](ir::Id id) {
      const ir::Instruction& instruction = recorded_.kernel[id];
      cost += instruction.code == ir::Code::forever ||
                      (instruction.code == ir::Code::loop && instruction.immediate != 0)
                  ? 10000
                  : 1;
    });
    task_items_ = std::max<std::int64_t>((1 << 20) / cost / 16, 1) * 16;
    recorded_.kernel.instructions = {};
  }

  void run(const KernelCall& call, Context& context) const {
    check_writes(call);
    const Shape steps = steps_of(call);
    if (count_of(steps) == 0) return;
    alignas(16) std::byte arguments[most_argument_bytes];
    const std::span<std::byte> used(arguments, recorded_.kernel.argument_bytes);
    fill_in(used, call, context);
    submit(call, context, {groups_for(call, steps, context), recorded_.kernel.group_size, used});
  }

  KernelLaunch described(ir::Kernel kernel, const KernelCall& call, Context& context) const {
    check_writes(call);
    const Shape steps = steps_of(call);
    KernelLaunch launch{
        label_of(call.identity), std::move(kernel), 0, {}, {}, {}, recorded_.writes, {}};
    if (count_of(steps) == 0) return launch;
    launch.groups = groups_for(call, steps, context);
    launch.arguments.resize(recorded_.kernel.argument_bytes);
    fill_in(launch.arguments, call, context);
    for (std::size_t i = 0; i < recorded_.supplies.size(); ++i) {
      const Supply& supply = recorded_.supplies[i];
      const std::uint32_t position = recorded_.kernel.parameters[i].offset;
      if (supply.of == Of::reports) launch.reports_position = position;
      if (supply.of == Of::address)
        launch.pointers.push_back({static_cast<std::size_t>(supply.argument),
                                   number_for(supply, call, steps, context), position});
    }
    const Hash parts[] = {fingerprint,
                          hash_bytes(launch.arguments.data(), launch.arguments.size()),
                          {static_cast<std::uint64_t>(launch.groups), 0}};
    launch.hash = hash_bytes(parts, sizeof parts);
    return launch;
  }

  Hash fingerprint;
  std::size_t bytes = 0;

 private:
  void fill_in(std::span<std::byte> arguments, const KernelCall& call, Context& context) const {
    const Shape steps = steps_of(call);
    std::ranges::fill(arguments, std::byte{});
    for (std::size_t i = 0; i < recorded_.supplies.size(); ++i) {
      const Supply& supply = recorded_.supplies[i];
      const ir::Parameter& parameter = recorded_.kernel.parameters[i];
      const std::int64_t number = number_for(supply, call, steps, context);
      const void* value = &number;
      if (supply.of == Of::scalar)
        value = &call.arguments[supply.argument].scalar->as<node::Argument>()->bits[supply.axis];
      std::memcpy(
          &arguments[parameter.offset], value,
          parameter.passing == ir::Passing::value ? size_of(parameter.type) : sizeof(void*));
    }
  }

  void check_writes(const KernelCall& call) const {
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      if (!recorded_.writes[i] || !may_overlap_itself(call.arguments[i].array.layout)) continue;
      throw ShapeError(text(
          "{}: it writes argument {}, whose elements may share memory, as in a broadcast view.",
          label_of(call.identity), i + 1));
    }
  }

  std::int64_t task_width(const Shape& steps) const { return std::min(steps.back(), task_items_); }
  std::int64_t task_height(const Shape& steps) const { return task_items_ / task_width(steps); }

  std::int64_t groups_for(const KernelCall& call, const Shape& steps, Context& context) const {
    if (call.has_groups) return count_of(steps);
    if (!context.device().is_cpu()) return divide_up(count_of(steps), default_group_items);
    return divide_up(steps.back(), task_width(steps)) *
           divide_up(count_of(steps) / steps.back(), task_height(steps));
  }

  std::int64_t number_for(const Supply& supply, const KernelCall& call, const Shape& steps,
                          Context& context) const {
    const auto array = [&]() -> const Tensor& { return call.arguments[supply.argument].array; };
    switch (supply.of) {
      case Of::address: return reinterpret_cast<std::intptr_t>(array().address);
      case Of::extent: return array().layout.shape[supply.axis];
      case Of::stride:
        return array().layout.strides[supply.axis] / size_of(ir::memory_type(array().layout.type));
      case Of::range: return call.range->empty() ? 1 : (*call.range)[supply.axis];
      case Of::steps: return steps[supply.axis];
      case Of::steps_magic: return division_magic(steps[supply.axis]);
      case Of::steps_shift: return division_shift(steps[supply.axis]);
      case Of::total_steps: return count_of(steps);
      case Of::task_width: return task_width(steps);
      case Of::task_height: return task_height(steps);
      case Of::reports: return reinterpret_cast<std::intptr_t>(context.mailbox().words());
      case Of::label: return static_cast<std::int64_t>(label_);
      case Of::format: return static_cast<std::int64_t>(formats_[supply.argument]);
      default: return 0;
    }
  }

  void submit(const KernelCall& call, Context& context, const Launch& launch) const {
    const auto for_each_array = [&](const auto& visit) {
      for (std::size_t i = 0; i < call.arguments.size(); ++i) {
        if (const auto& storage = call.arguments[i].array.storage)
          visit(*storage, recorded_.writes[i]);
      }
    };
    const auto for_each_storage = [&](const auto& visit) {
      for_each_array([&](Storage& storage, bool /*writes*/) { visit(storage); });
    };
    as_statement(for_each_storage, [&] {
      const auto open = context.mailbox().hold_open();
      Submission work(context);
      for_each_array([&](Storage& storage, bool writes) {
        work.use(storage, writes ? Intent::write : Intent::read);
        if (writes) storage.note_write();
      });
      timed(
          &work, recorded_.kernel.name, [] { return unknown_bytes; },
          [&] { context.driver().launch(module_, launch, work.stream()); });
      ++tally.launches;
    });
    if (context.device().is_cpu()) context.mailbox().deliver();
  }

  RecordedKernel recorded_;  ///< without its instructions
  std::uint64_t label_;
  std::shared_ptr<Module> module_;
  std::vector<std::uint64_t> formats_;
  std::int64_t task_items_ = 1;
};

}  // namespace

bool checks_traces(Device device) {
  static const std::optional<int> chosen = integer_setting(Knob::check_traces);
  return chosen ? *chosen == 1 : device.backend() == Backend::sim;
}

KernelForm form_of(const KernelCall& call) {
  check_shape(*call.range, "launch");
  KernelForm form{call.identity.name,
                  call.identity.checked,
                  true,
                  std::max(call.range->rank(), 1),
                  std::nullopt,
                  {}};
  if (call.has_groups) {
    double items = 1;  // which cannot overflow
    for (const std::int64_t extent : *call.group)
      items *= extent > 0 ? static_cast<double>(extent) : 0;
    if (call.group->rank() != call.range->rank() || !(items >= 1 && items <= most_group_items)) {
      throw ShapeError(
          text("launch: the group {} must have the rank of the range {}, and from 1 to {} items.",
               to_string(*call.group), to_string(*call.range), most_group_items));
    }
    form.group = at_least_one_axis(*call.group);
  }
  if (call.arguments.size() > message_array_number)
    throw TraceError(text("launch: a kernel takes at most {} arguments.", message_array_number));
  form.narrow = count_of(steps_of(call)) < narrow_limit;
  form.arguments.reserve(call.arguments.size());
  for (const KernelArgument& argument : call.arguments) {
    form.arguments.push_back(argument.scalar ? ArgumentForm{argument.scalar->type}
                                             : array_form(argument.array));
    const Extent extent = extent_of(argument.array.layout);
    form.narrow = form.narrow && extent.end - extent.begin < narrow_limit;
  }
  return form;
}

DescribedKernel describe_kernel(const KernelCall& call, Device device) {
  Context& context = context_of(device);
  const RecordedKernel recorded =
      record_kernel(form_of(call), context.driver().info().target, call.body);
  return {LoadedKernel(recorded, call, context).described(recorded.kernel, call, context),
          !recorded.formats.empty()};
}

void run_kernel(const KernelCall& call, Device device) {
  auto& cache =
      lasting([] { return new LruCache<Hash, const LoadedKernel>(1024, std::size_t{256} << 20); });
  Context& context = context_of(device);
  const Target& target = context.driver().info().target;
  const KernelForm form = form_of(call);
  const Hash key = key_of(call, form, device);
  std::shared_ptr<const LoadedKernel> kernel = cache.find(key);
  if (!kernel) {
    kernel =
        std::make_shared<const LoadedKernel>(record_kernel(form, target, call.body), call, context);
    cache.insert(key, kernel, kernel->bytes);
  } else if (checks_traces(device) && fingerprint_of(record_kernel(form, target, call.body),
                                                     target) != kernel->fingerprint) {
    throw TraceError(
        text("{} records differently than it did before. A captured plain value is read only when "
             "a kernel is first recorded: pass it to launch, as a Val.",
             label_of(call.identity)));
  }
  kernel->run(call, context);
}

}  // namespace weft::detail
