// Sorts short rows on a GPU by a bitonic network. A team of items holds a row in its registers.
#include <bit>

#include "ops/sort/kernels/network.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// More entries for each item mean fewer shuffles, but more registers and a longer compile. A sort
/// too small to fill the GPU is also faster with few.
constexpr int max_item_entries = 16, few_item_entries = 4;
constexpr std::int64_t min_filling_elements = 1 << 20;
constexpr int max_team_items = max_network_length / max_item_entries;

/// How a group holds its rows, each padded to a power of two.
struct NetworkShape {
  int item_entries;
  int team_items;
  int items;
  bool merges;  ///< whether the kernel can merge the entries of several items

  NetworkShape(std::int64_t rows, std::int64_t length) {
    const auto padded = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(length)));
    const bool is_small = rows * length < min_filling_elements;
    item_entries = is_small ? std::max(few_item_entries, padded / max_team_items)
                            : std::clamp(padded, 2, max_item_entries);
    team_items = std::max(padded / item_entries, 1);
    // Small groups wait less at barriers, but each needs enough loads in flight.
    items = std::max(team_items, item_entries == max_item_entries ? 64 : 256);
    merges = is_small || item_entries == max_item_entries;
  }
  /// The local memory for one word of each entry. The padding avoids bank conflicts.
  std::int64_t local_words() const { return std::int64_t{items} * (item_entries + 1); }
};

int log2_of(std::int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

class GpuNetwork {
 public:
  GpuNetwork(const SortTask& task, const KeyRows& from, Slot result, const Target& target)
      : task_(task),
        shape_(task.rows, task.length),
        lanes_(target.subgroup_width),
        out_(text("sort_network_{}", ir::short_name(task.type)), shape_.items, task.is_narrow(),
             target),
        source_(out_, task, from) {
    for (int word = 0; word < format_.words(); ++word) {
      own_.push_back(out_.private_array(Type::u32, shape_.item_entries));
      others_.push_back(out_.private_array(Type::u32, shape_.item_entries));
    }
    load();
    sort_own();
    if (shape_.merges) merge_team();
    store(result);
  }

  void add_to(Plan& plan) {
    out_.add_launch(divide_up(task_.rows, shape_.items / shape_.team_items));
    out_.add_to(plan);
  }

 private:
  NetworkEntry get(const std::vector<Value>& arrays, Value at) {
    NetworkEntry entry;
    for (const Value words : arrays) entry.push_back(out_.load(words, at));
    return entry;
  }
  void put(Value at, const NetworkEntry& entry) {
    for (std::size_t word = 0; word < entry.size(); ++word) out_.store(own_[word], at, entry[word]);
  }
  Value row_start(Value row) { return (first_row_ + out_.as_index(row)) * out_.as_index(length_); }

  /// The first order does not matter, so a team's items take neighbouring elements.
  void load() {
    const Value team = 1 << levels_;
    const Value start = row_start(ir::minimum(item_ >> levels_, rows_ - 1));
    const NetworkEntry padding(own_.size(), out_.constant(Type::u32, UINT32_MAX));
    out_.unrolled(shape_.item_entries, [&](Value i) {
      const Value at = (item_ & (team - 1)) + i * team;
      const Value element = source_.element(start + out_.as_index(ir::minimum(at, length_ - 1)));
      put(i, either(at < length_, format_.encode(element, at), padding));
    });
  }

  /// Puts each of these pairs of the item's own entries in order, one pair after another.
  void order_pairs(const std::vector<std::pair<int, int>>& pairs) {
    std::vector<NetworkEntry> entries(shape_.item_entries);
    for (int i = 0; NetworkEntry & entry : entries)
      entry = get(own_, out_.constant(Type::i32, i++));
    for (const auto& [low, high] : pairs) put_in_order(entries[low], entries[high]);
    for (int i = 0; const NetworkEntry& entry : entries) put(out_.constant(Type::i32, i++), entry);
  }

  /// Batcher's odd-even merge sort, which needs fewer comparisons than a bitonic one.
  void sort_own() {
    std::vector<std::pair<int, int>> pairs;
    for (int run = 1; run < shape_.item_entries; run *= 2) {
      for (int gap = run; gap > 0; gap /= 2) {
        for (int i = 0; i + gap < shape_.item_entries; ++i) {
          const bool is_lower = ((i & gap) == 0) == (gap == run);
          if (is_lower && i / (2 * run) == (i + gap) / (2 * run)) pairs.emplace_back(i, i + gap);
        }
      }
    }
    order_pairs(pairs);
  }

  /// Compares each entry with one of the item `item ^ mask`, whose highest bit is `distance`. The
  /// lower item keeps the one that goes first.
  void exchange(Value mask, Value distance, bool is_mirrored) {
    const int count = shape_.item_entries;
    const Value partner = item_ ^ mask;
    const auto opposite = [&](Value i) { return is_mirrored ? count - 1 - i : i; };
    const auto by_shuffles = [&] {
      out_.unrolled(count, [&](Value i) {
        for (std::size_t word = 0; word < own_.size(); ++word)
          out_.store(others_[word], i, out_.shuffle(out_.load(own_[word], opposite(i)), partner));
      });
    };
    const auto by_local_memory = [&] {
      for (std::size_t word = 0; word < own_.size(); ++word) {
        out_.unrolled(count, [&](Value i) {
          out_.store(local_, i * shape_.items + item_, out_.load(own_[word], opposite(i)));
        });
        out_.barrier();
        out_.unrolled(count, [&](Value i) {
          out_.store(others_[word], i, out_.load(local_, i * shape_.items + partner));
        });
        out_.barrier();
      }
    };
    if (shape_.items <= lanes_) by_shuffles();
    else out_.when(distance < lanes_, by_shuffles, by_local_memory);
    const Value is_upper = (item_ & distance) > 0;
    out_.unrolled(count, [&](Value i) {
      const NetworkEntry own = get(own_, i), other = get(others_, i);
      put(i, either(precedes(other, own) ^ is_upper, other, own));
    });
  }

  /// Merges runs of 1, 2, 4, ... items. Once a run is longer than the results, only its first
  /// items take part, and the later half of each merge is dropped.
  void merge_team() {
    std::vector<std::pair<int, int>> pairs;
    for (int gap = shape_.item_entries / 2; gap > 0; gap /= 2) {
      for (int i = 0; i < shape_.item_entries; ++i) {
        if ((i & gap) == 0) pairs.emplace_back(i, i + gap);
      }
    }
    const Value kept_levels =
        out_.number("kept_levels", log2_of(divide_up(task_.count, shape_.item_entries)), Type::i32);
    out_.loop(0, levels_, 1, [&](Value level) {
      const Value steps = ir::minimum(level, kept_levels), run = 1 << level, kept = 1 << steps;
      exchange(run + kept - 1, run, true);
      out_.loop(0, steps, 1, [&](Value step) {
        const Value distance = kept >> (step + 1);
        exchange(distance, distance, false);
      });
      order_pairs(pairs);
    });
  }

  /// The results go through local memory, so that neighbouring items write neighbouring ones.
  void store(Slot result) {
    const int entries = shape_.item_entries, words = format_.result_words();
    out_.unrolled(entries, [&](Value i) {
      for (int word = 0; word < words; ++word) {
        out_.store(local_, item_ * (entries + 1) + i + word * shape_.local_words(),
                   out_.load(own_[own_.size() - words + word], i));
      }
    });
    out_.barrier();
    const Value sorted =
        out_.bound("sorted", format_.result_type(), ir::Passing::write_pointer, result, 0);
    const Divisor count = out_.divisor("count", task_.count);
    out_.loop(out_.as_index(item_), out_.as_index(rows_) * count.value, shape_.items, [&](Value i) {
      const Value row = count.divide(i), start = row_start(row);
      const Value rank = out_.convert(i - row * count.value, Type::i32);
      const Value slot = out_.convert(row, Type::i32) * (entries << levels_) + rank;
      NetworkEntry entry;
      for (int word = 0; word < words; ++word)
        entry.push_back(
            out_.load(local_, slot + (slot >> log2_of(entries)) + word * shape_.local_words()));
      out_.store(sorted, first_row_ * count.value + i, format_.result(entry, source_, start));
    });
  }

  const SortTask& task_;
  NetworkShape shape_;
  int lanes_;
  StepWriter out_;
  KeyReader source_;
  EntryFormat format_{task_};
  std::vector<Value> own_, others_;  ///< a private array for each word

  Value item_ = out_.item_index();
  Value local_ = out_.array("exchanged", Type::u32, shape_.local_words() * format_.result_words());
  Value length_ = out_.number("length", task_.length, Type::i32);
  Value levels_ = out_.number("levels", log2_of(shape_.team_items), Type::i32);
  Value group_rows_ = out_.as_index(shape_.items >> levels_);
  Value first_row_ = out_.as_index(out_.group_index()) * group_rows_;
  /// How many of the group's rows exist.
  Value rows_ = out_.convert(ir::minimum(out_.number("rows", task_.rows) - first_row_, group_rows_),
                             Type::i32);
};

}  // namespace

bool suits_gpu_network(const SortTask& task, const Target& target) {
  if (task.length > max_network_length) return false;
  const std::int64_t words = NetworkShape(task.rows, task.length).local_words();
  return 4 * words * EntryFormat(task).result_words() <= target.group_local_bytes();
}

void sort_by_gpu_network(const SortTask& task, const KeyRows& from, Slot result,
                         const Target& target, Plan& plan) {
  GpuNetwork(task, from, result, target).add_to(plan);
}

}  // namespace weft::detail
