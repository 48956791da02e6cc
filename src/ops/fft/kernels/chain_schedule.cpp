// Chooses the radices of a chain of transforms, and how the items of a group share its lines.
#include <algorithm>
#include <bit>
#include <cmath>

#include "loops/step_writer.hpp"
#include "ops/fft/kernels/chain.hpp"
#include "support/integers.hpp"

namespace weft::detail {
namespace {

/// A larger radix saves passes, but its points must fit in registers. A prime cannot be split.
constexpr int max_gpu_radix = 16, max_host_radix = 8, max_prime_radix = 31;
/// The points that an item may hold at once, unless its one butterfly is larger.
constexpr int max_item_points = 20;
/// A group takes enough lines to have the usual number of items. Small groups wait less at
/// barriers.
constexpr int usual_chain_items = 128, max_chain_items = 512;
/// Beyond this size the points of a line spill out of the registers of a group.
constexpr std::int64_t max_gpu_size = 8192;
/// A GPU moves memory in sectors of this many bytes, and its banks serve this many at once.
constexpr int sector_bytes = 32, bank_bytes = 128;
/// Shorter lines do not fill a CPU's vectors, and longer ones leave its second cache.
constexpr std::int64_t min_host_points = 64, max_host_bytes = 256 << 10;

/// Each way to write `size` as a product of descending radices, after the ones in `chosen`.
void for_each_factoring(std::int64_t size, int max_composite, std::vector<int>& chosen,
                        const std::function<void(const std::vector<int>&)>& visit) {
  if (size == 1) return visit(chosen);
  for (int radix = chosen.empty() ? max_prime_radix : chosen.back(); radix > 1; --radix) {
    const bool is_prime = radix % 2 != 0 && radix % 3 != 0 && radix % 5 != 0;
    if (size % radix != 0 || (radix > max_composite && !is_prime)) continue;
    chosen.push_back(radix);
    for_each_factoring(size / radix, max_composite, chosen, visit);
    chosen.pop_back();
  }
}

/// The instructions for one point of a pass: its exchange, its twiddle factor and its butterfly.
double pass_instructions(int radix) {
  const int twos = std::countr_zero(static_cast<unsigned>(radix)), odd = radix >> twos;
  return 12 + 2.5 * twos + (odd > 1 ? odd + 1 : 0);
}

/// The largest radices go to the ends, where a pass writes with a stride and needs the fewest gaps.
std::vector<int> largest_at_ends(std::vector<int> radices) {
  if (radices.size() > 2) std::rotate(radices.begin() + 1, radices.begin() + 2, radices.end());
  return radices;
}

std::optional<ChainSchedule> host_schedule(std::int64_t points, Type real) {
  if (points < min_host_points || 2 * points * size_of(real) > max_host_bytes) return std::nullopt;
  std::optional<ChainSchedule> best;
  double least = INFINITY;
  std::vector<int> chosen;
  for_each_factoring(points, max_host_radix, chosen, [&](const std::vector<int>& radices) {
    // Compilers vectorise the strided stores of a first pass only for a power of two.
    std::vector<int> ordered = radices;
    std::ranges::stable_partition(ordered,
                                  [](unsigned radix) { return std::has_single_bit(radix); });
    if (ordered.size() < 2 || ordered[0] != max_host_radix) return;
    double cost = 0;
    for (const int radix : radices) cost += pass_instructions(radix);
    if (cost >= least) return;
    least = cost;
    best = {points, points, ordered};
  });
  return best;
}

/// Fills in the lines of a group and the layout of its local memory. False if they do not fit.
bool share_group(ChainSchedule& schedule, const FourierChain& chain, const Target& target) {
  const int point_bytes = 2 * size_of(chain.real());
  const auto fits = [&](int lines, bool splits_parts) {
    const int bytes = splits_parts ? point_bytes / 2 : point_bytes;
    schedule.group_lines = lines;
    schedule.splits_parts = splits_parts;
    schedule.banks = std::max(bank_bytes / bytes / (schedule.is_across ? lines : 1), 1);
    std::int64_t gaps = 1;  // a real transform has one more bin than points
    std::vector<int> radices = schedule.radices;
    for (int direction = 0; direction < 2; ++direction, std::ranges::reverse(radices)) {
      for (std::int64_t done = 1; const int radix : radices) {
        gaps = std::max(gaps, schedule.gap_after(radix, done) * schedule.size / (done * radix));
        done *= radix;
      }
    }
    // The items of one line then continue in the banks where those of the line before it end.
    schedule.line_pitch = schedule.size + gaps;
    while (!schedule.is_across && (schedule.line_pitch - schedule.line_items) % schedule.banks != 0)
      ++schedule.line_pitch;
    return lines * schedule.line_items <= max_chain_items &&
           lines * schedule.line_pitch * bytes <= target.group_local_bytes();
  };
  const int min_lines = schedule.is_across ? sector_bytes / point_bytes : 1;
  // A few lines are spread over more groups, so that they use more of the device.
  const std::int64_t spread = std::max<std::int64_t>(chain.lines() / target.parallel_groups,
                                                     target.subgroup_width / schedule.line_items);
  const int wanted = power_below(spread, std::max(usual_chain_items / schedule.line_items,
                                                  schedule.is_across ? 2 * min_lines : 1));
  for (int lines = std::max(wanted, min_lines); lines >= min_lines; lines /= 2) {
    if (fits(lines, false) || fits(lines, true)) return true;
  }
  return false;
}

}  // namespace

// An item gets about 80 registers, or twice that for doubles. On an H100 fewer make it spill, and
// more leave too few groups to hide their barriers. An item with many points never gets fewer.
int ChainSchedule::resident_groups(Type real) const {
  constexpr int resident_bytes = 768 * 4, max_groups = 16;
  const int bytes = static_cast<int>(round_up(line_items * group_lines, 32)) * size_of(real);
  const int rounding = item_points > max_gpu_radix ? 0 : bytes / 2;
  return std::clamp((resident_bytes + rounding) / bytes, 1, max_groups);
}

std::int64_t ChainSchedule::gap_after(int radix, std::int64_t done) const {
  const std::int64_t block = done * radix;
  if (banks == 1 || block == size) return 0;
  if (done == 1) return 1 - radix % 2;
  const std::int64_t gap = (banks - (block - done) % banks) % banks;
  return 8 * gap <= block ? gap : 0;
}

std::optional<ChainSchedule> choose_chain_schedule(const FourierChain& chain, bool is_across,
                                                   const Target& target) {
  const bool is_paired = is_real(chain.links[0].kind) && chain.length % 2 == 0;
  const std::int64_t points = is_paired ? chain.length / 2 : chain.length;
  if (!target.has_groups()) return is_across ? std::nullopt : host_schedule(points, chain.real());
  if (points < 2 || points > max_gpu_size) return std::nullopt;

  std::optional<ChainSchedule> best;
  double least = INFINITY;
  const auto consider = [&](std::int64_t size, const std::vector<int>& radices, int items) {
    // Too few items for a line use a part of each sector at once, which only short lines can
    // afford.
    const std::int64_t point_bytes = 2 * size_of(chain.real());
    if (!is_across && items * point_bytes < sector_bytes && size * point_bytes > 2 * sector_bytes)
      return;
    ChainSchedule schedule{points, size, largest_at_ends(radices), items, 1, is_across};
    double cost = 0;
    for (const int radix : radices) {
      const int held = static_cast<int>(divide_up(size / radix, items)) * radix;
      schedule.item_points = std::max(schedule.item_points, held);
      cost += held * items * pass_instructions(radix);
    }
    if (schedule.item_points > std::max(max_item_points, radices[0])) return;
    if (cost >= least || !share_group(schedule, chain, target)) return;
    least = cost;
    best = std::move(schedule);
  };
  const auto try_size = [&](std::int64_t size) {
    std::vector<int> chosen;
    for_each_factoring(size, max_gpu_radix, chosen, [&](const std::vector<int>& radices) {
      for (const int radix : radices) {
        for (int each = max_item_points / radix; each >= 0; --each)
          consider(size, radices, static_cast<int>(divide_up(size / radix, std::max(each, 1))));
      }
    });
  };
  try_size(points);
  if (best) return best;
  for (std::int64_t size : {1, 3, 5, 7, 9}) {
    while (size < 2 * points - 1) size *= 2;
    if (size <= max_gpu_size) try_size(size);
  }
  return best;
}

bool suits_dense_lines(const FourierChain& chain, bool is_alone, const Target& target) {
  const Shape& shape = chain.producer->root->shape;
  std::int64_t adjacent_lines = 1;
  for (int axis = chain.axis + 1; axis < shape.rank(); ++axis) adjacent_lines *= shape[axis];
  const auto schedule = choose_chain_schedule(chain, adjacent_lines > 1, target);
  if (!schedule || !schedule->is_across || is_alone) return schedule.has_value();
  // A group that has room for one sector's lines straddles two, unless the rows are aligned.
  const int sector_lines = sector_bytes / (2 * size_of(chain.real()));
  return adjacent_lines % sector_lines == 0 ||
         2 * sector_lines * schedule->size * size_of(chain.real()) < target.group_local_bytes();
}

}  // namespace weft::detail
