// Launches a user's kernel, in a trace or on a device.
#include "weft/kernel.hpp"

#include <algorithm>
#include <atomic>

#include "base/text.hpp"
#include "exec/execute.hpp"
#include "exec/user_kernel.hpp"
#include "jit/traced_kernel.hpp"
#include "runtime/storage.hpp"

namespace weft::detail {
namespace {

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

}  // namespace weft::detail
