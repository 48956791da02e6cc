// Gustavson's method for the positions of a product: one pass counts, and another lists them.
#include "ops/sparse/host_pattern.hpp"

#include <algorithm>
#include <bit>

#include "core/layout.hpp"
#include "frontend/jit/known.hpp"
#include "ops/evaluation.hpp"
#include "support/integers.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {

/// Collects the distinct columns in one row of a product at a time, with a bit for each column.
template <class Index>
class ColumnSet {
 public:
  ColumnSet(std::int64_t width, std::int64_t max_terms)
      : bits_(divide_up(width, 64)), found_(std::min(width, max_terms) + 1) {}

  /// Returns their number. Unless `sorted` is null, writes them there.
  std::int64_t collect(std::span<const Index> rows, const HostPattern<Index>& b, Index* sorted) {
    std::uint64_t* bits = bits_.data();
    Index *first = found_.data(), *last = first;
    for (const Index row : rows) {
      for (const Index column : b.row(row)) {
        const std::uint64_t word = bits[column >> 6], bit = std::uint64_t{1} << (column & 63);
        bits[column >> 6] = word | bit;
        *last = column;
        last += (word & bit) == 0 ? 1 : 0;
      }
    }
    if (sorted != nullptr && last != first) write_sorted({first, last}, sorted);
    for (const Index column : std::span(first, last)) bits[column >> 6] = 0;
    return last - first;
  }

 private:
  void write_sorted(std::span<Index> found, Index* sorted) const {
    // Reading the bits in order beats a sort, unless few are set. Sorting costs more for each
    // column as the row gets longer.
    const auto [low, high] = std::ranges::minmax(found);
    const std::int64_t count = std::ssize(found);
    if ((high - low) / 64 > count * std::min<std::int64_t>(count / 4, 32)) {
      std::ranges::sort(found);
      std::ranges::copy(found, sorted);
      return;
    }
    for (std::int64_t word = low >> 6; word <= high >> 6; ++word) {
      for (std::uint64_t left = bits_[word]; left != 0; left &= left - 1)
        *sorted++ = static_cast<Index>(word * 64 + std::countr_zero(left));
    }
  }

  std::vector<std::uint64_t> bits_;
  std::vector<Index> found_;
};

namespace {

/// For a `b` so wide that a bit for each column would outweigh it: numbers the columns in use.
template <class Index>
std::optional<HostPattern<Index>> pattern_of_wide_product(const HostPattern<Index>& a,
                                                          const HostPattern<Index>& b,
                                                          std::int64_t max_entries) {
  std::vector<Index> used(b.columns.begin(), b.columns.end());
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const HostPattern<Index> narrow{b.starts, HostVector<Index>(b.columns.size()), std::ssize(used)};
  std::ranges::transform(b.columns, narrow.columns.begin(), [&](Index column) {
    return static_cast<Index>(std::ranges::lower_bound(used, column) - used.begin());
  });
  std::optional<HostPattern<Index>> made = pattern_of_product(a, narrow, max_entries);
  if (!made) return made;
  for (Index& column : made->columns) column = used[column];
  made->width = b.width;
  return made;
}

}  // namespace

Tensor host_tensor(Type type, std::int64_t size) { return allocate(type, {size}, cpu()); }

Tensor vector_on_host(const Formula& vector, Place place) {
  const auto* input = vector->as<node::Input>();
  const bool is_ready = input != nullptr && place.device.is_cpu() && is_dense(input->tensor.layout);
  const Tensor host = is_ready ? input->tensor : evaluate(materialised(vector, place), cpu());
  raise_if_marked(host);
  return host;
}

Tensor placed_for_capture(const Tensor& host, Place place) {
  if (!place.device.is_cpu()) return capturable(read(host), place);
  host.storage->set_form(host.address, host.layout.type, host.layout.shape);
  return host;
}

template <class Index>
std::int64_t terms_of_product(const HostPattern<Index>& a, const HostPattern<Index>& b) {
  constexpr std::int64_t task_entries = 1 << 16;
  std::atomic<std::int64_t> terms = 0;
  parallel_for(a.columns.size(), task_entries, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t own = 0;
    for (std::int64_t entry = begin; entry < end; ++entry) own += b.length(a.columns[entry]);
    terms += own;
  });
  return terms;
}

template <class Index>
std::optional<HostPattern<Index>> pattern_of_product(const HostPattern<Index>& a,
                                                     const HostPattern<Index>& b,
                                                     std::int64_t max_entries) {
  constexpr std::int64_t max_columns_per_entry = 64;
  if (b.width / max_columns_per_entry > b.columns.size())
    return pattern_of_wide_product(a, b, max_entries);

  // Threads take blocks of rows as they become free, because rows differ in their work.
  const std::int64_t height = a.height(), terms = terms_of_product(a, b);
  const std::int64_t block_rows = rows_per_task(std::max<std::int64_t>(height, 1), terms);
  std::vector<ColumnSet<Index>> sets(
      std::min<std::int64_t>(thread_count(), divide_up(height, block_rows)),
      {b.width, b.columns.size()});
  // Returns the sum of what `visit` gives for each row, or stops once that is too large.
  const auto sum_over_rows = [&](const auto& visit) {
    std::atomic<std::int64_t> next = 0, total = 0;
    parallel_for(std::ssize(sets), 1, [&](std::int64_t set, std::int64_t /*end*/) {
      for (std::int64_t row; total <= max_entries && (row = next.fetch_add(block_rows)) < height;) {
        std::int64_t own = 0;
        for (const std::int64_t end = std::min(row + block_rows, height); row < end; ++row)
          own += visit(sets[set], row);
        total += own;
      }
    });
    return total.load();
  };
  const auto least_length = [&](ColumnSet<Index>& /*set*/, std::int64_t row) {
    std::int64_t longest = 0;
    for (const Index inner : a.row(row)) longest = std::max(longest, b.length(inner));
    return longest;
  };
  if (terms > max_entries && sum_over_rows(least_length) > max_entries) return std::nullopt;

  const HostVector<Index> starts(height + 1);
  const std::int64_t count = sum_over_rows([&](ColumnSet<Index>& set, std::int64_t row) {
    return starts[row + 1] = static_cast<Index>(set.collect(a.row(row), b, nullptr));
  });
  if (count > max_entries) return std::nullopt;
  starts[0] = 0;
  for (std::int64_t row = 0; row < height; ++row) starts[row + 1] += starts[row];
  const HostVector<Index> columns(count);
  sum_over_rows([&](ColumnSet<Index>& set, std::int64_t row) {
    return set.collect(a.row(row), b, columns.begin() + starts[row]);
  });
  return HostPattern<Index>{starts, columns, b.width};
}

using Pattern32 = HostPattern<std::int32_t>;
using Pattern64 = HostPattern<std::int64_t>;
template std::int64_t terms_of_product(const Pattern32&, const Pattern32&);
template std::int64_t terms_of_product(const Pattern64&, const Pattern64&);
template std::optional<Pattern32> pattern_of_product(const Pattern32&, const Pattern32&,
                                                     std::int64_t);
template std::optional<Pattern64> pattern_of_product(const Pattern64&, const Pattern64&,
                                                     std::int64_t);

}  // namespace weft::detail
