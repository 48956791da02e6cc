// Binds and launches a user's kernel.
#include "frontend/kernels/user_kernel.hpp"

#include <algorithm>
#include <cstring>

#include "codegen/number.hpp"
#include "core/layout.hpp"
#include "device/runtime/marked_work.hpp"
#include "device/runtime/write_locks.hpp"
#include "exec/executable.hpp"
#include "exec/execute.hpp"
#include "frontend/recording/history.hpp"
#include "loops/step_writer.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using Of = Supply::Of;

constexpr std::int64_t max_group_items = 1024;
/// Below this, indices fit in 32 bits, with a margin for the items that overhang the range.
constexpr std::int64_t narrow_limit = (std::int64_t{1} << 31) - (1 << 20);

/// A range of rank 0 is one item.
Shape at_least_one_axis(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

/// The extents of the grid: in groups if the kernel has groups, or else in items.
Shape steps_of(const KernelCall& call) {
  Shape steps = at_least_one_axis(*call.range);
  for (int axis = 0; call.has_groups && axis < call.group->rank(); ++axis)
    steps[axis] = divide_up(steps[axis], (*call.group)[axis]);
  return steps;
}

ArgumentForm array_form(const Tensor& array) {
  const Layout& layout = array.layout;
  std::int64_t low_bits = misalignment(array) | size_of(layout.type) | vector_bytes;
  for (const std::int64_t stride : layout.strides) low_bits |= stride;
  return {layout.type, layout.shape.rank(),
          !layout.shape.empty() && layout.strides.back() == size_of(layout.type),
          lowest_bit(low_bits)};
}

/// The number of items in one task of the CPU's thread pool. A task should last some microseconds:
/// a shorter one is mostly overhead, and a longer one balances the threads worse.
std::int64_t task_items_for(const ir::Kernel& kernel) {
  constexpr std::int64_t task_instructions = 1 << 20;
  constexpr std::int64_t loop_instructions = 10000;  // a guess of a few hundred iterations
  constexpr std::int64_t vector_items = 16;
  std::int64_t cost = 1;
  walk(kernel, kernel.body, [&](ir::Id id) {
    const ir::Instruction& instruction = kernel[id];
    cost += instruction.code == ir::Code::forever ||
                    (instruction.code == ir::Code::loop && instruction.immediate != 0)
                ? loop_instructions
                : 1;
  });
  return std::max<std::int64_t>(task_instructions / cost / vector_items, 1) * vector_items;
}

const Bits& bits_of(const KernelArgument& argument) {
  return argument.scalar->as<node::Argument>()->bits;
}

}  // namespace

KernelForm form_of(const KernelCall& call, bool is_rewritten) {
  check_shape(*call.range, "launch");
  KernelForm form{call.identity.name,
                  !call.identity.options.is_unchecked,
                  call.identity.options.is_exact,
                  true,
                  std::max(call.range->rank(), 1),
                  std::nullopt,
                  {},
                  is_rewritten};
  if (call.has_groups) {
    double items = 1;  // a double, so that the product cannot overflow
    for (const std::int64_t extent : *call.group)
      items *= extent > 0 ? static_cast<double>(extent) : 0;
    if (call.group->rank() != call.range->rank() || !(items >= 1 && items <= max_group_items)) {
      throw ShapeError(
          text("launch: the group {} must have the rank of the range {}, and from 1 to {} items.",
               to_string(*call.group), to_string(*call.range), max_group_items));
    }
    form.group = at_least_one_axis(*call.group);
  }
  if (!is_rewritten && call.arguments.size() > message_array_number)
    throw TraceError(text(
        "launch: a kernel takes at most {} arguments, counting each member of a struct of arrays.",
        message_array_number));
  form.narrow = count_of(steps_of(call)) < narrow_limit;
  form.arguments.reserve(call.arguments.size());
  for (const KernelArgument& argument : call.arguments) {
    form.arguments.push_back(argument.scalar ? ArgumentForm{argument.scalar->type}
                                             : array_form(argument.array));
    form.arguments.back().path = argument.path;
    const Extent extent = extent_of(argument.array.layout);
    form.narrow = form.narrow && extent.end - extent.begin < narrow_limit;
  }
  return form;
}

Formula literal_table_of(const LiteralTable& literals) {
  const std::span<const std::byte> bytes = std::as_bytes(literals.words());
  return make_constant({bytes.begin(), bytes.end()}, Type::u64, {std::ssize(literals.words())});
}

CompiledKernel::CompiledKernel(LoweredKernel lowered, const KernelCall& call, Context& context,
                               Use use)
    : context_(context),
      lowered_(std::make_shared<LoweredKernel>(std::move(lowered))),
      label_(label_number(call.identity.history->subject().label, Fault::index, lowered_->paths)
             << fault_label_shift),
      task_items_(task_items_for(lowered_->kernel)),
      bytes_(lowered_->kernel.instructions.size() * sizeof(ir::Instruction)) {
  lowered_->writes.push_back(false);  // for the table of literals
  for (std::size_t i = 0; i < lowered_->supplies.size(); ++i) {
    if (lowered_->supplies[i].of == Of::status)
      status_position_ = lowered_->kernel.parameters[i].offset;
  }
  for (const PrintFormat& format : lowered_->formats) formats_.push_back(format_number(format));
  if (use == Use::describe) return;
  bytes_ = 0;
  loaded_ = load_kernels({lowered_->kernel}, context, bytes_)[0];
  lowered_->kernel.instructions = std::vector<ir::Instruction>();
}

void CompiledKernel::launch(const KernelCall& call, const LiteralTable& literals) const {
  if (!lowered_->reads_literal_table) return launch_as_given(call, literals);
  std::vector<KernelArgument> arguments(call.arguments.begin(), call.arguments.end());
  arguments.push_back({uploaded(literal_table_of(literals), context_.device()), nullptr});
  KernelCall with_table = call;
  with_table.arguments = arguments;
  launch_as_given(with_table, literals);
}

void CompiledKernel::launch_as_given(const KernelCall& call, const LiteralTable& literals) const {
  check_writes(call);
  const Shape steps = steps_of(call);
  if (count_of(steps) == 0) return;
  alignas(16) std::byte arguments[max_argument_bytes];
  const std::span<std::byte> used(arguments, lowered_->kernel.argument_bytes);
  fill_in(used, call, literals);

  WriteLocks locks;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (lowered_->writes[i] && call.arguments[i].array.storage)
      locks.add_shared(call.arguments[i].array);
  }
  locks.wait();
  // Delay `fork` once, which makes each lock below cheaper. That is safe because nothing from here
  // on waits for another thread.
  std::optional<NoFork> no_fork;
  if (!context_.device().is_cpu()) no_fork.emplace();
  MarkedWork work(context_, status_position_.has_value());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor& array = call.arguments[i].array;
    if (!array.storage) continue;
    const bool writes = lowered_->writes[i];
    if (!writes || !lowered_->overwrites[i] || array.layout.shape != *call.range) work.reads(array);
    if (writes) work.writes(array);
  }
  const auto for_each_storage = [&](const auto& visit) {
    for (const KernelArgument& argument : call.arguments) {
      if (argument.array.storage) visit(*argument.array.storage);
    }
  };
  const auto launch = [&] {
    std::uint64_t* const status = work.status();
    if (status_position_) std::memcpy(&used[*status_position_], &status, sizeof status);
    submit(call, groups_for(call, steps), used);
  };
  as_statement(for_each_storage, [&] { work.run(launch); });
  if (prints() && context_.device().is_cpu()) context_.print_buffer().deliver();
  work.raise_if_due();
}

KernelLaunch CompiledKernel::describe(const KernelCall& call, const LiteralTable& literals) const {
  check_writes(call);
  const Shape steps = steps_of(call);
  KernelLaunch launch;
  if (count_of(steps) == 0) return launch;
  launch.label = call.identity.history->subject().label;
  launch.kernel = {lowered_, &lowered_->kernel};
  launch.groups = groups_for(call, steps);
  launch.writes = lowered_->writes;
  launch.arguments.resize(lowered_->kernel.argument_bytes);
  fill_in(launch.arguments, call, literals);

  launch.literals = literals;
  std::vector<std::size_t> literal_of(call.arguments.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const KernelArgument& argument = call.arguments[i];
    literal_of[i] = launch.literals.size();
    if (argument.scalar)
      launch.literals.add(bits_of(argument).data(), size_of(argument.scalar->type));
  }
  for (std::size_t i = 0; i < lowered_->supplies.size(); ++i) {
    const Supply& supply = lowered_->supplies[i];
    const ir::Parameter& parameter = lowered_->kernel.parameters[i];
    const auto number = static_cast<std::size_t>(supply.argument);
    if (supply.of == Of::status) launch.status_position = parameter.offset;
    if (supply.of == Of::print_buffer) launch.print_buffer_position = parameter.offset;
    if (supply.of == Of::address)
      launch.pointers.push_back({number, number_for(supply, call, steps), parameter.offset});
    if (supply.of == Of::scalar || supply.of == Of::literal) {
      launch.scalars.push_back({supply.of == Of::scalar ? literal_of[number] : number,
                                static_cast<std::uint32_t>(supply.axis),
                                static_cast<std::uint32_t>(size_of(parameter.type)),
                                parameter.offset});
    }
  }
  return launch;
}

void CompiledKernel::fill_in(std::span<std::byte> arguments, const KernelCall& call,
                             const LiteralTable& literals) const {
  const Shape steps = steps_of(call);
  std::ranges::fill(arguments, std::byte{});
  for (std::size_t i = 0; i < lowered_->supplies.size(); ++i) {
    const Supply& supply = lowered_->supplies[i];
    const ir::Parameter& parameter = lowered_->kernel.parameters[i];
    const std::int64_t number = number_for(supply, call, steps);
    const void* value = &number;
    if (supply.of == Of::scalar) value = &bits_of(call.arguments[supply.argument])[supply.axis];
    if (supply.of == Of::literal) value = literals.bytes_of(supply.argument) + supply.axis;
    std::memcpy(&arguments[parameter.offset], value,
                parameter.passing == ir::Passing::value ? size_of(parameter.type) : sizeof(void*));
  }
}

void CompiledKernel::check_writes(const KernelCall& call) const {
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (!lowered_->writes[i] || !may_overlap_itself(call.arguments[i].array.layout)) continue;
    throw ShapeError(
        text("{}: it writes {}, whose elements may share memory, as in a broadcast view.",
             call.identity.history->subject().label, argument_name(call.arguments[i].path, i)));
  }
}

std::int64_t CompiledKernel::groups_for(const KernelCall& call, const Shape& steps) const {
  if (call.has_groups) return count_of(steps);
  if (!context_.device().is_cpu()) return divide_up(count_of(steps), default_group_items);
  return divide_up(steps.back(), task_width(steps)) *
         divide_up(count_of(steps) / steps.back(), task_height(steps));
}

std::int64_t CompiledKernel::number_for(const Supply& supply, const KernelCall& call,
                                        const Shape& steps) const {
  const auto array = [&]() -> const Tensor& { return call.arguments[supply.argument].array; };
  switch (supply.of) {
    case Of::address:
      // A traced launch has no argument for its table of literals, which is a whole operand.
      return supply.argument < std::ssize(call.arguments)
                 ? reinterpret_cast<std::intptr_t>(array().address)
                 : 0;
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
    case Of::print_buffer: return reinterpret_cast<std::intptr_t>(context_.print_buffer().words());
    case Of::label: return static_cast<std::int64_t>(label_);
    case Of::format: return static_cast<std::int64_t>(formats_[supply.argument]);
    default: return 0;
  }
}

void CompiledKernel::submit(const KernelCall& call, std::int64_t groups,
                            std::span<std::byte> arguments) const {
  const PrintScope printing(context_, prints());
  Submission work(context_);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const Tensor& array = call.arguments[i].array;
    if (!array.storage) continue;
    work.use(*array.storage, lowered_->writes[i] ? Intent::write : Intent::read);
    if (lowered_->writes[i]) array.storage->note_write(array);
  }
  loaded_.launch(work, groups, arguments, [] { return unknown_bytes; });
}

}  // namespace weft::detail
