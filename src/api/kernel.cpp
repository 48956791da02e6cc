// Launching and showing kernels, and the members of GroupItem that are no templates.
#include "weft/kernel.hpp"

#include <algorithm>
#include <atomic>

#include "base/layout.hpp"
#include "base/text.hpp"
#include "compiler/compiler.hpp"
#include "exec/execute.hpp"
#include "exec/user_kernel.hpp"
#include "jit/traced_kernel.hpp"
#include "kernel/emit.hpp"
#include "runtime/storage.hpp"
#include "schedule/plan.hpp"

namespace weft {
namespace detail {
namespace {

Target named_target(std::string_view name) {
  return name == "cpu" ? host_target() : named_gpu_target(name);
}

std::string produce(const ir::Kernel& kernel, const Target& target, Product product) {
  std::string source = ir::emit(kernel, target);
  return product == Product::source ? source : binary_for(source, target);
}

/// Of `default_group_items`, as square as the last two axes allow.
Shape default_group(int rank) {
  Shape group;
  group.resize(rank, 1);
  group.back() = rank == 1 ? default_group_items : 16;
  if (rank > 1) group[rank - 2] = default_group_items / 16;
  return group;
}

bool is_computed(const KernelArgument& argument) {
  return argument.scalar && argument.scalar->as<node::Argument>() == nullptr;
}

/// A scalar that the host does not know goes as a 0-d array, which the kernel loads first.
void launch_with_computed_scalars(const KernelCall& call, Device device) {
  std::vector<KernelArgument> arguments(call.arguments.begin(), call.arguments.end());
  for (KernelArgument& argument : arguments) {
    if (!is_computed(argument)) continue;
    if (!argument.scalar->shape.empty())
      throw ShapeError(text(
          "launch: a Val parameter takes one number, and got the shape {}. An array needs a Ref.",
          to_string(argument.scalar->shape)));
    argument = {evaluate(argument.scalar, Place(device)), nullptr};
  }
  const auto body = [&](const Symbol* symbols) {
    std::vector<Symbol> all(symbols, symbols + arguments.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_computed(call.arguments[i])) all[i] = declare(value_of(element_of(all[i], {})));
    }
    call.body(all.data());
  };
  launch_kernel(
      {call.identity, arguments, body, call.signature, call.has_groups, call.range, call.group});
}

}  // namespace

KernelIdentity identify_kernel(std::string name, const char* file, int line, bool checked) {
  static std::atomic<std::uint64_t> kernels = 0;
  return {++kernels, std::move(name), file, line, checked};
}

void launch_kernel(const KernelCall& call) {
  std::optional<Device> joint;
  for (const KernelArgument& argument : call.arguments) {
    if (!argument.array.storage) continue;
    const Device own = argument.array.storage->place().device;
    if (joint && *joint != own) {
      throw PlaceError(
          text("launch: one array is on {} and another is on {}. Move one with b.to(a.place()).",
               joint->name(), own.name()));
    }
    joint = own;
  }
  const Device device = joint ? *joint : default_device();
  if (std::ranges::any_of(call.arguments, is_computed))
    return launch_with_computed_scalars(call, device);
  if (Trace* trace = Trace::current()) return trace_kernel(*trace, call, device);
  for (const KernelArgument& argument : call.arguments) {
    if (argument.array.storage) check_real(*argument.array.storage);
  }
  run_kernel(call, device);
}

std::string inspect_kernel(const KernelCall& call, std::string_view name, Product product) {
  const Target target = named_target(name);
  const auto record_for = [&](const Shape& group) {
    KernelCall shaped = call;
    shaped.range = shaped.group = &group;
    return record_kernel(form_of(shaped), target, call.body);
  };
  if (call.group != nullptr) return produce(record_for(*call.group).kernel, target, product);
  return produce(
      record_for(default_group(std::max(record_for(default_group(max_rank)).axes_used, 1))).kernel,
      target, product);
}

std::string inspect_formula(const Formula& formula, std::string_view name, Product product) {
  const Target target = named_target(name);
  if (count_of(formula->shape) == 0) throw ShapeError("An empty formula has no kernel.");
  const Plan plan = make_plan(
      Graph(formula), {nullptr, nullptr, dense_layout(formula->type, formula->shape)}, target);
  if (product == Product::binary && plan.kernels.size() > 1) {
    throw Unsupported(
        text("binary: this formula takes {} kernels. WEFT_DUMP saves each.", plan.kernels.size()));
  }
  std::string whole;
  for (const ir::Kernel& kernel : plan.kernels) whole += produce(kernel, target, product);
  return whole;
}

}  // namespace detail

namespace {

Val<std::int32_t> flat_index() {
  return detail::make_val<std::int32_t>(detail::flat_local_index());
}

}  // namespace

Val<std::int32_t> GroupItem::subgroup_index() const { return flat_index() / subgroup_size(); }
Val<std::int32_t> GroupItem::lane() const { return flat_index() % subgroup_size(); }
Val<std::int32_t> GroupItem::last_lane() const {
  return minimum(items() - 1 - (flat_index() - lane()), subgroup_size() - 1);
}
Val<bool> GroupItem::is_last_lane() const { return lane() == last_lane(); }
Val<bool> GroupItem::has_lane_before(int distance) const { return lane() >= distance; }
Val<bool> GroupItem::has_earlier_subgroup() const { return flat_index() >= subgroup_size(); }

Val<std::uint64_t> GroupItem::ballot(const Val<bool>& condition) const {
  return detail::make_val<std::uint64_t>(detail::record_ballot(detail::current<bool>(condition)));
}
Val<bool> GroupItem::subgroup_any(const Val<bool>& condition) const {
  return ballot(condition) != 0;
}
Val<bool> GroupItem::subgroup_all(const Val<bool>& condition) const {
  return ballot(!condition) == 0;
}

}  // namespace weft
