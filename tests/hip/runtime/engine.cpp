// Items that never meet are plain calls. Otherwise each item is a fibre, which runs until it
// reaches a barrier, a shuffle or a ballot.
#include "engine.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <span>
#include <vector>

#include "../stand_in.hpp"

namespace stand_in {
namespace {

using boost::context::fiber;

/// A kernel's private arrays are on it. Only the pages in use take memory.
constexpr std::size_t stack_bytes = 512 << 10;
constexpr std::size_t max_group_size = 1024;

enum class Status { ready, awaits_wave, awaits_group, ended };

struct Item {
  fiber suspended;  ///< the item itself, or while that runs, the scheduler
  Status status = Status::ended;
  int site = 0;
  std::uint64_t value = 0;
  unsigned from = 0;
  std::uint64_t received = 0;
};

struct Running {
  const HostKernel* kernel = nullptr;
  const void* arguments = nullptr;
  unsigned group = 0;
  unsigned item = 0;
  std::uint64_t votes = 0;                 ///< of the running wave's last meeting
  Item* items = new Item[max_group_size];  // the fibres last as long as the process
} running;

void suspend(Item& item, Status status, int site) {
  item.status = status;
  item.site = site;
  item.suspended = std::move(item.suspended).resume();
}

/// Runs the item with this index in each group of each launch.
fiber make_fibre(Item& item) {
  // Stacks of different sizes keep the fibres' frames out of each other's cache sets.
  const std::size_t stagger = (&item - running.items) % 61 * 64;
  return {std::allocator_arg, boost::context::protected_fixedsize_stack(stack_bytes),
          [&item, stagger](fiber&& scheduler) -> fiber {
            *static_cast<volatile char*>(alloca(stagger + 1)) = 0;
            item.suspended = std::move(scheduler);
            for (;;) {
              running.kernel->entry(running.arguments);
              suspend(item, Status::ended, 0);
            }
          }};
}

/// Makes ready all of the items that have not ended, and says whether there were any. Weft promises
/// that they meet in the same place.
bool release(std::span<Item> items, Status awaited) {
  const auto first = std::ranges::find(items, awaited, &Item::status);
  if (first == items.end()) return false;
  for (Item& item : items) {
    if (item.status == Status::ended) continue;
    REQUIRE(item.status == awaited && item.site == first->site);
    item.status = Status::ready;
  }
  return true;
}

/// Odd groups run their waves and items backwards, so that a missing barrier shows.
std::size_t in_turn(std::size_t step, std::size_t count) {
  return running.group % 2 == 0 ? step : count - 1 - step;
}

/// Until each lane has ended or waits for the group.
void run_wave(std::span<Item> lanes) {
  for (;;) {
    for (std::size_t step = 0; step < lanes.size(); ++step) {
      Item& lane = lanes[in_turn(step, lanes.size())];
      if (lane.status != Status::ready) continue;
      running.item = &lane - running.items;
      fiber resumed = lane.suspended ? std::move(lane.suspended) : make_fibre(lane);
      lane.suspended = std::move(resumed).resume();
    }
    if (!release(lanes, Status::awaits_wave)) return;
    const auto value_of = [&](std::size_t lane) {
      return lane < lanes.size() && lanes[lane].status == Status::ready ? lanes[lane].value : 0;
    };
    running.votes = 0;
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      lanes[i].received = value_of(lanes[i].from);
      running.votes |= (value_of(i) & 1) << i;
    }
  }
}

void run_group(std::span<Item> items) {
  for (Item& item : items) item.status = Status::ready;
  const std::size_t width = wave_size(), waves = (items.size() + width - 1) / width;
  do {
    for (std::size_t step = 0; step < waves; ++step) {
      const std::size_t first = in_turn(step, waves) * width;
      run_wave(items.subspan(first, std::min(width, items.size() - first)));
    }
  } while (release(items, Status::awaits_group));
}

}  // namespace

void run_kernel(const HostKernel& kernel, const void* arguments, unsigned groups, unsigned items) {
  REQUIRE(items <= max_group_size);
  running.kernel = &kernel;
  running.arguments = arguments;
  for (running.group = 0; running.group < groups; ++running.group) {
    // A card leaves what an earlier group wrote. This reads as NaN.
    std::fill(kernel.local_begin, kernel.local_end, '\xff');
    if (kernel.items_meet != 0) {
      run_group({running.items, items});
    } else {
      for (unsigned step = 0; step < items; ++step) {
        running.item = in_turn(step, items);
        kernel.entry(arguments);
      }
    }
  }
}

unsigned group_index() { return running.group; }
unsigned item_index() { return running.item; }
unsigned wave_size() { return running.kernel->wave_size; }

void meet_group(int site) { suspend(running.items[running.item], Status::awaits_group, site); }

std::uint64_t exchange(int site, std::uint64_t value, unsigned from) {
  Item& lane = running.items[running.item];
  lane.value = value;
  lane.from = from;
  suspend(lane, Status::awaits_wave, site);
  return lane.received;
}

std::uint64_t ballot(int site, bool vote) {
  exchange(site, vote ? 1 : 0, 0);
  return running.votes;
}

}  // namespace stand_in
