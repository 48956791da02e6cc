// Launches a user's kernel, in a trace or on a device.
#include <algorithm>

#include "device/runtime/storage.hpp"
#include "exec/execute.hpp"
#include "frontend/jit/traced_kernel.hpp"
#include "frontend/kernels/kernel_cache.hpp"
#include "frontend/recording/history.hpp"
#include "graph/key_writer.hpp"
#include "support/text.hpp"
#include "weft/kernel.hpp"

namespace weft::detail {
namespace {

bool is_computed(const KernelArgument& argument) {
  return argument.scalar && argument.scalar->as<node::Argument>() == nullptr;
}

/// A scalar that is computed on the device is passed as a 0-d array, which the kernel loads first.
void launch_with_computed_scalars(const KernelCall& call, Device device) {
  std::vector<KernelArgument> arguments(call.arguments.begin(), call.arguments.end());
  for (KernelArgument& argument : arguments) {
    if (!is_computed(argument)) continue;
    if (!argument.scalar->shape.empty())
      throw ShapeError(text(
          "launch: a Val parameter takes one number, and got the shape {}. An array needs a Ref.",
          to_string(argument.scalar->shape)));
    argument = {evaluate(argument.scalar, Place(device)), nullptr, argument.path};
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

KernelIdentity identify_kernel(std::string name, const void* type, const char* file, int line,
                               std::initializer_list<KernelOptions> options) {
  KernelOptions all;
  for (const KernelOptions& it : options) {
    all = {all.is_unchecked || it.is_unchecked, all.is_frozen || it.is_frozen,
           all.is_exact || it.is_exact};
  }
  KeyWriter origin;
  origin.add_hash(origin_of(type, file, line));
  origin.add_hash(hash_text(name));
  origin.add(all.is_unchecked, all.is_exact);
  Subject subject{
      text("the kernel {}at {}", name.empty() ? "" : name + " ", source_position(file, line)),
      Subject::Language::kernel};
  return {std::make_shared<History>(std::move(subject), origin.hash()), std::move(name), all};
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
    if (argument.array.storage) check_real(argument.array);
  }
  const FoundKernel found = find_kernel(call, form_of(call), device, nullptr);
  found.kernel->launch(call, found.fingerprint->literals);
}

}  // namespace weft::detail
