// Each item keeps a flag for its faults, and a group periodically votes on its items' flags.
#include "kernel/fault_stops.hpp"

#include <algorithm>

#include "codegen/emit.hpp"
#include "codegen/uniformity.hpp"

namespace weft::detail {

FaultStops::FaultStops(KernelFrame& frame, std::vector<FaultStop> stops)
    : frame_(frame), stops_(std::move(stops)) {
  if (std::ranges::all_of(stops_, [](FaultStop it) { return it == FaultStop::none; })) return;
  has_faulted_ = frame.flag_faults();
  if (std::ranges::count(stops_, FaultStop::by_group) > 0)
    vote_ = frame.array("vote", Type::i32, 1);
}

ir::Id FaultStops::forever(const ir::Builder::Body& body) {
  const FaultStop stop = stops_[next_++];
  if (stop != FaultStop::by_group) {
    return frame_.forever([&] {
      if (stop == FaultStop::by_item) leave_if(frame_.read(has_faulted_));
      body();
    });
  }
  // A vote costs three barriers. Voting less often only delays the end of a loop that has failed.
  constexpr int iterations_per_vote = 256;
  const ir::Value iterations_left =
      frame_.variable("turns", frame_.constant(Type::i32, iterations_per_vote));
  return frame_.forever([&] {
    frame_.when(ir::equal(frame_.read(iterations_left), 0), [&] {
      frame_.assign(iterations_left, frame_.constant(Type::i32, iterations_per_vote));
      leave_if(has_any_item_faulted());
    });
    frame_.assign(iterations_left, frame_.read(iterations_left) - 1);
    body();
  });
}

void FaultStops::leave_if(ir::Value condition) {
  frame_.when(condition, [&] { frame_.jump(true); });
}

ir::Value FaultStops::has_any_item_faulted() {
  const ir::Value zero = frame_.constant(Type::i32, 0);
  frame_.when(ir::equal(frame_.item_index(), 0), [&] { frame_.store(vote_, zero, zero); });
  frame_.barrier();
  frame_.when(frame_.read(has_faulted_), [&] {
    frame_.atomic(ir::AtomicKind::add, vote_, zero, {frame_.constant(Type::i32, 1)});
  });
  frame_.barrier();
  const ir::Value votes = frame_.load(vote_, zero);
  frame_.barrier();
  return votes > 0;
}

std::vector<FaultStop> uniform_stops(const ir::Kernel& kernel, const std::vector<ir::Id>& loops) {
  const std::vector<bool> is_uniform = ir::uniform_control(kernel);
  const bool has_room_to_vote = ir::local_bytes(kernel) + size_of(Type::i32) <= max_local_bytes;
  const FaultStop if_uniform = has_room_to_vote ? FaultStop::by_group : FaultStop::none;
  std::vector<FaultStop> stops;
  stops.reserve(loops.size());
  for (const ir::Id loop : loops)
    stops.push_back(is_uniform[loop] ? if_uniform : FaultStop::by_item);
  return stops;
}

}  // namespace weft::detail
