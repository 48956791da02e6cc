// Chooses the passes for each length, and fills the table.
#include "ops/fft/kernels/table.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "ops/fft/kernels/roots.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

/// The cost of a pass grows with its prime radix. Beyond this one, Bluestein's algorithm is faster.
constexpr int max_radix = 61;

/// None if a prime factor is too large.
std::optional<std::vector<int>> radices_of(std::int64_t size) {
  std::vector<int> radices;
  const auto take_out = [&](int radix) {
    for (; size % radix == 0; size /= radix) radices.push_back(radix);
  };
  for (const int radix : butterfly_radices) take_out(radix);
  for (int radix = 7; radix <= max_radix; radix += 2) take_out(radix);
  return size == 1 ? std::optional(radices) : std::nullopt;
}

/// The product of 2s, 3s and 5s, from `min_size` to the next power of two, whose stages move the
/// fewest points.
std::int64_t padded_size(std::int64_t min_size) {
  const auto power_of_two =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(min_size)));
  const auto cost = [](std::int64_t size) { return size * (2 + std::ssize(*radices_of(size))); };
  std::int64_t best = power_of_two;
  for (std::int64_t fives = 1; fives < power_of_two; fives *= 5) {
    for (std::int64_t odd = fives; odd < power_of_two; odd *= 3) {
      std::int64_t size = odd;
      while (size < min_size) size *= 2;
      if (size < power_of_two && cost(size) < cost(best)) best = size;
    }
  }
  return best;
}

/// How rows of one length are transformed.
struct Recipe {
  Recipe(std::int64_t samples, bool real_samples)
      : length(samples),
        points(real_samples && samples % 2 == 0 ? samples / 2 : samples),
        size(radices_of(points) ? points : padded_size(2 * points - 1)),
        radices(*radices_of(size)) {}

  bool is_padded() const { return size > points; }
  std::int64_t stage_count() const {
    return is_padded() ? 2 * std::ssize(radices) + 3 : std::ssize(radices) + 2;
  }
  int shift() const {
    return size <= max_plain_size
               ? 0
               : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size))) / 2;
  }

  std::int64_t length;
  std::int64_t points;
  std::int64_t size;
  std::vector<int> radices;
};

using Record = std::array<std::int64_t, row_words>;

/// Lays the table out first, so that threads can then compute its numbers in place. They are
/// computed as `Wide`, and rounded once.
template <class Real, class Wide>
class TableWriter {
 public:
  explicit TableWriter(const FourierTable& table) : table_(table) {}

  std::vector<std::int64_t> run(const std::function<void(std::size_t)>& reserve) {
    const std::vector<std::int64_t>& lengths = table_.rows->lengths;
    size_ = std::ssize(lengths) * row_words;
    std::vector<Record> records;
    for (std::int64_t sample = 0, bin = 0; const std::int64_t length : lengths) {
      const auto [known, is_new] = records_.try_emplace(length);
      if (is_new) known->second = add_length(Recipe(length, table_.real_samples));
      records.push_back(known->second);
      at(records.back(), RowField::first_sample) = sample;
      at(records.back(), RowField::first_bin) = bin;
      sample += length;
      bin += table_.real_samples ? bins_of(length) : length;
    }
    reserve(size_ * sizeof(std::int64_t));
    words_.resize(size_);
    for (const auto& [address, stages] : stages_) std::ranges::copy(stages, &words_[address]);
    for (auto place = words_.begin(); const RowOutline& row : outline(table_))
      place = std::ranges::copy(records[row.row], place).out;
    compute_numbers();
    return std::move(words_);
  }

 private:
  using Numbers = std::vector<std::complex<Wide>>;
  static constexpr std::int64_t number_words = sizeof(std::complex<Real>) / sizeof(std::int64_t);

  struct Job {
    std::int64_t address;
    std::function<Numbers()> compute;
  };

  static std::int64_t& at(Record& record, RowField field) {
    return record[static_cast<std::size_t>(field)];
  }

  Record add_length(const Recipe& recipe) {
    Record record{};
    at(record, RowField::length) = recipe.length;
    at(record, RowField::points) = recipe.points;
    at(record, RowField::size) = recipe.size;
    at(record, RowField::stages) = add_stages(recipe);
    at(record, RowField::stage_count) = recipe.stage_count();
    at(record, RowField::shift) = recipe.shift();
    at(record, RowField::roots) = add_roots(recipe.size, recipe.size - 1, recipe.shift());
    if (recipe.points < recipe.length)
      at(record, RowField::half_roots) = add_roots(recipe.length, recipe.points, recipe.shift());
    if (recipe.is_padded()) {
      at(record, RowField::chirp) = add_numbers(recipe.points + recipe.size, [recipe] {
        return chirp_and_filter<Wide>(recipe.points, recipe.radices);
      });
      at(record, RowField::filter) = at(record, RowField::chirp) + recipe.points;
    }
    at(record, RowField::scales) = add_numbers(3, [length = static_cast<Wide>(recipe.length)] {
      return Numbers{1, 1 / std::sqrt(length), 1 / length};
    });
    return record;
  }

  std::int64_t add_stages(const Recipe& recipe) {
    std::vector<std::int64_t> stages{load_stage, 0, 0};
    for (int round = 0; round < (recipe.is_padded() ? 2 : 1); ++round) {
      if (round > 0) stages.insert(stages.end(), {filter_stage, 0, 0});
      for (std::int64_t done = 1; const int radix : recipe.radices) {
        stages.insert(stages.end(), {radix, done, weights_of(radix)});
        done *= radix;
      }
    }
    stages.insert(stages.end(), {store_stage, 0, 0});
    stages_[size_] = stages;
    return std::exchange(size_, size_ + std::ssize(stages));
  }

  std::int64_t weights_of(int radix) {
    if (std::ranges::count(butterfly_radices, radix) > 0) return 0;
    const int half = radix / 2;
    if (weights_.contains(radix)) return weights_[radix];
    const auto compute = [=] {
      Numbers weights;
      for (int k = 0; k <= half; ++k) {
        for (int j = 1; j <= half; ++j) weights.push_back(unit_root<Wide>(j * k, radix));
      }
      return weights;
    };
    return weights_[radix] = add_numbers((half + 1) * half, compute);
  }

  /// Adds roots 0 to `last` of that order, and gives the address of the coarse ones.
  std::int64_t add_roots(std::int64_t order, std::int64_t last, int shift) {
    const std::int64_t step = std::int64_t{1} << shift;
    const auto compute = [=] {
      Numbers roots;
      for (std::int64_t k = 0; k < step; ++k) roots.push_back(unit_root<Wide>(k, order) - Wide{1});
      for (std::int64_t k = 0; k <= last; k += step) roots.push_back(unit_root<Wide>(k, order));
      return roots;
    };
    return step + add_numbers(step + last / step + 1, compute);
  }

  std::int64_t add_numbers(std::int64_t count, std::function<Numbers()> compute) {
    const std::int64_t address = divide_up(size_, number_words);
    size_ = (address + count) * number_words;
    jobs_.push_back({address, std::move(compute)});
    return address;
  }

  void compute_numbers() {
    std::atomic<bool> failed = false;
    const std::int64_t grain = records_.size() > 1 ? 1 : std::ssize(jobs_);
    parallel_for(std::ssize(jobs_), grain, [&](std::int64_t begin, std::int64_t end) {
      try {
        for (std::int64_t i = begin; i < end; ++i) {
          for (std::int64_t place = jobs_[i].address; const auto& wide : jobs_[i].compute()) {
            const std::complex<Real> rounded(wide);
            std::memcpy(&words_[place++ * number_words], &rounded, sizeof rounded);
          }
        }
      } catch (const std::bad_alloc&) {
        failed = true;
      }
    });
    if (failed) throw std::bad_alloc();
  }

  const FourierTable& table_;
  std::vector<std::int64_t> words_;
  std::map<std::int64_t, Record> records_;                    ///< by length
  std::map<int, std::int64_t> weights_;                       ///< by radix
  std::map<std::int64_t, std::vector<std::int64_t>> stages_;  ///< by address
  std::vector<Job> jobs_;
  std::int64_t size_ = 0;
};

}  // namespace

ConstantTable FourierTable::constants() const {
  const std::uint64_t words[] = {rows->hash.low, rows->hash.high, static_cast<std::uint64_t>(real),
                                 real_samples ? 1U : 0U};
  return {hash_bytes(words, sizeof words), "fft", rows->lengths.size() * sizeof(std::int64_t),
          [table = *this](const auto& reserve) {
            if (table.real == Type::f32) return TableWriter<float, double>(table).run(reserve);
            return TableWriter<double, long double>(table).run(reserve);
          }};
}

std::vector<RowOutline> outline(const FourierTable& table) {
  std::map<std::int64_t, Recipe> recipes;
  std::vector<RowOutline> rows;
  for (const std::int64_t length : table.rows->lengths) {
    const Recipe& recipe = recipes.try_emplace(length, length, table.real_samples).first->second;
    rows.push_back({rows.size(), recipe.size, recipe.stage_count()});
  }
  std::ranges::stable_sort(rows, std::greater(), &RowOutline::size);
  return rows;
}

}  // namespace weft::detail
