// The untyped functions behind `weft::xla`.
#pragma once

#include "weft/core/opaque.hpp"
#include "weft/detail/tracing.hpp"
#include "weft/sharding.hpp"

#pragma GCC visibility push(default)
namespace weft::detail::xla {

/// Sends the leaves' elements to the devices. Each leaf then has a tensor with no memory, whose
/// storage keeps the buffers.
void put_leaves(const std::shared_ptr<Engine>& engine, Leaves& leaves,
                const weft::xla::Sharding& sharding);
/// Copies the leaves back, by default to the places that they came from.
Leaves fetched(const Leaves& leaves, std::optional<Place> place);
void append(Flat& whole, const Flat& part);

/// `rebuild` runs no function: it only makes the arguments.
std::shared_ptr<const Compiled> compile(const std::shared_ptr<Engine>& engine,
                                        const TracedFunction& function, Flat& arguments, Body body,
                                        Body rebuild, const CallShardings& shardings);
const std::string& text_of(const Compiled& compiled);

/// What a call may do to an argument.
struct Passing {
  enum class Access : std::uint8_t { read, write, replace } access;
  /// Its address, if it is a Resident.
  const void* resident;
};
struct Results {
  Flat flat;
  std::shared_ptr<const void> builder;
};
/// `body` runs the function. Sets the fate of each argument. With `keeps`, the results stay on the
/// devices.
Results run(const Compiled& compiled, Flat& arguments, Body body, std::span<const Passing> passing,
            bool keeps);

}  // namespace weft::detail::xla
#pragma GCC visibility pop
