// Sorts short rows on the CPU. A group takes a row for each lane, so every comparison is one of
// whole vectors.
#include <bit>

#include "ops/sort/kernels/network.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

constexpr int network_rows = 16;
/// Up to this length the entries fit on the stack.
constexpr std::int64_t stacked_length = 256;

/// Calls `compare` with each pair of Batcher's merge exchange, which sorts any number of entries.
/// See D. Knuth, "The Art of Computer Programming", volume 3, algorithm 5.2.2M.
void for_each_comparison(StepWriter& out, std::int64_t count,
                         const std::function<void(Value, Value)>& compare) {
  const Value length = out.number("entries", count);
  const Value levels = out.number("levels", std::bit_width(static_cast<std::uint64_t>(count - 1)));
  out.loop(0, levels, 1, [&](Value level) {
    const Value run = 1 << (levels - 1 - level);
    out.loop(0, level + 1, 1, [&](Value step) {
      const Value gap = ir::select(step > 0, (1 << (levels - step)) - run, run);
      const Value first = ir::select(step > 0, run, 0), end = length - gap;
      const Value low = out.variable("low", first);
      out.forever([&] {
        const Value at = out.read(low);
        out.when(at >= end, [&] { out.jump(true); });
        compare(at, at + gap);
        // The next index whose bit `run` is that of the first.
        out.assign(low, (((at | run) + 1) & (run ^ -1)) | first);
      });
    });
  });
}

/// The work for an element grows with the length, where a radix sort's grows with the digits. A few
/// rows leave most lanes idle. Measured on one core with AVX-512.
std::int64_t max_cpu_network_length(const SortTask& task) {
  const std::int64_t digits = task.digits();
  if (task.rows < network_rows / 2) return 16 * digits;
  return std::min<std::int64_t>(64 * digits * digits, 2048);
}

}  // namespace

bool suits_cpu_network(const SortTask& task) { return task.length <= max_cpu_network_length(task); }

void sort_by_cpu_network(const SortTask& task, const KeyRows& from, Slot result,
                         const Target& target, Plan& plan) {
  StepWriter out(text("sort_network_{}", ir::short_name(task.type)), 1, task.is_narrow(), target);
  const KeyReader source(out, task, from);
  const EntryFormat format(task);
  const std::int64_t room =
      task.length <= stacked_length ? stacked_length : max_cpu_network_length(task);
  std::vector<Value> arrays(format.words());
  for (Value& array : arrays) array = out.array("words", Type::u32, room * network_rows);
  const auto get = [&](Value at, Value row) {
    NetworkEntry entry;
    for (const Value array : arrays) entry.push_back(out.load(array, at * network_rows + row));
    return entry;
  };
  const auto put = [&](Value at, Value row, const NetworkEntry& entry) {
    for (std::size_t word = 0; word < entry.size(); ++word)
      out.store(arrays[word], at * network_rows + row, entry[word]);
  };

  const Value length = out.number("length", task.length), count = out.number("count", task.count);
  const Value first_row = out.group_index() * network_rows;
  const Value rows = ir::minimum(out.number("rows", task.rows) - first_row, network_rows);
  // Lanes beyond the last row repeat it.
  out.loop(out.index(0), network_rows, 1, [&](Value row) {
    const Value start = (first_row + ir::minimum(row, rows - 1)) * length;
    out.lanes(length, static_cast<int>(room),
              [&](Value at) { put(at, row, format.encode(source.element(start + at), at)); });
  });
  for_each_comparison(out, task.length, [&](Value low, Value high) {
    out.lanes(out.index(network_rows), network_rows, [&](Value row) {
      NetworkEntry a = get(low, row), b = get(high, row);
      put_in_order(a, b);
      put(low, row, a);
      put(high, row, b);
    });
  });
  const Value sorted =
      out.bound("sorted", format.result_type(), ir::Passing::write_pointer, result, 0);
  out.loop(0, rows, 1, [&](Value row) {
    out.loop(0, count, 1, [&](Value at) {
      const NetworkEntry entry = get(at, row);
      out.store(sorted, (first_row + row) * count + at,
                format.result({entry.end() - format.result_words(), entry.end()}, source,
                              (first_row + row) * length));
    });
  });
  out.add_launch(divide_up(task.rows, network_rows));
  out.add_to(plan);
}

}  // namespace weft::detail
