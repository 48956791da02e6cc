// Sorts short rows in one kernel, by a network of comparisons that does not depend on the data.
#pragma once

#include "ops/sort/kernels/task.hpp"

namespace weft::detail {

inline constexpr int max_network_length = 1 << 13;

/// What a network compares: a number of one to three u32 words, the highest first.
using NetworkEntry = std::vector<ir::Value>;

ir::Value precedes(const NetworkEntry& a, const NetworkEntry& b);
NetworkEntry either(ir::Value condition, NetworkEntry if_true, const NetworkEntry& if_false);
void put_in_order(NetworkEntry& low, NetworkEntry& high);

/// A network is not stable, so two entries may be equal only if their results are. Words of all
/// ones go after every entry, or equal it, and so can pad a row.
class EntryFormat {
 public:
  explicit EntryFormat(const SortTask& task) : task_(task) {}

  int words() const;
  NetworkEntry encode(ir::Value element, ir::Value position) const;

  /// How many of an entry's last words its result needs.
  int result_words() const { return has_positions() ? 1 : words(); }
  Type result_type() const { return task_.sort.gives_positions ? Type::u64 : task_.bits_type(); }
  /// The element or the original position, from those words of an entry of the row at `row_start`.
  ir::Value result(const NetworkEntry& words, const KeyReader& source, ir::Value row_start) const;

 private:
  /// Whether each entry ends in its position. If not, it is as wide as the element.
  bool has_positions() const { return task_.sort.gives_positions || size_of(task_.type) < 4; }
  bool is_floating() const { return kind_of(task_.type) == Kind::floating; }
  std::uint64_t sign() const { return task_.last_key() / 2 + 1; }
  std::uint64_t first_nan() const;
  ir::Value with_ties_apart(ir::Value key, ir::Value position) const;

  const SortTask& task_;
};

/// Whether the rows are short enough for each network. Unlike a radix sort, a network can give
/// fewer results than a row has.
bool suits_gpu_network(const SortTask& task, const Target& target);
bool suits_cpu_network(const SortTask& task);
void sort_by_gpu_network(const SortTask& task, const KeyRows& from, Slot result,
                         const Target& target, Plan& plan);
void sort_by_cpu_network(const SortTask& task, const KeyRows& from, Slot result,
                         const Target& target, Plan& plan);

}  // namespace weft::detail
