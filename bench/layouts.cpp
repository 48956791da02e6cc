// Copies, formulas, reductions and scans of random layouts. Each is checked by a plain loop, and
// its speed is given as a fraction of a dense copy's, for the memory that it must touch.
#include <CLI/CLI.hpp>
#include <atomic>
#include <cstdio>
#include <future>
#include <numeric>
#include <thread>

#include "layout_cases.hpp"
#include "measure.hpp"

namespace bench {
namespace {

using Kind = Case::Kind;
using Wide = std::complex<double>;

template <class T>
struct Three {
  T a, b, c;
};

template <class T>
constexpr bool is_three = requires(T it) {
  it.c;
};

constexpr Index period = 8191;

/// Small integers, so that sums are exact. For a signed type, each period sums to 0.
template <class T>
T element_at(Index position) {
  const Index i = position % period;
  const Index digit = std::min(i, period - 1 - i) * 2654435761 / 4096 % 11;
  const Index sign = std::is_unsigned_v<T> || 2 * i < period - 1 ? 1 : 2 * i < period ? 0 : -1;
  if constexpr (is_three<T>) {
    using Part = decltype(T::a);
    const Index high = i / 251;
    return {static_cast<Part>(digit), static_cast<Part>(i % 251), static_cast<Part>(high)};
  } else {
    return static_cast<T>(static_cast<float>(sign * (digit - (std::is_unsigned_v<T> ? 0 : 5))));
  }
}

template <class T>
Wide widened(const T& value) {
  if constexpr (is_three<T>) return {value.a + 256.0 * value.b, 1.0 * value.c};
  else if constexpr (std::is_same_v<T, Wide>) return value;
  else return static_cast<double>(value);
}

/// Moves to the next point along `axes`, below `ends`. False after the last.
bool advance(Numbers& point, const Numbers& axes, const Numbers& ends) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (++point[*axis] < ends[*axis]) return true;
    point[*axis] = 0;
  }
  return false;
}

template <class T>
class Trial {
 public:
  explicit Trial(const Case& it) : case_(it), table_(period), reals_(period) {
    for (Index i = 0; i < period; ++i) {
      table_[i] = element_at<T>(i);
      reals_[i] = widened(table_[i]).real();
    }
    for (const Placement& source : it.sources) views_.push_back(view_of(source));
    if (it.axes.empty()) views_.push_back(view_of(it.result));
  }

  /// Calls `use` with the array in which the result lies.
  template <class Use>
  void run(const Use& use) const {
    const View<T>& a = views_[0];
    if (case_.kind == Kind::copy) copy(views_.back(), a);
    if constexpr (!is_three<T>) {
      if (case_.kind == Kind::formula) copy(views_.back(), a + 2 * views_[1]);
      if (case_.kind == Kind::scan) return use(cumsum(a, case_.axes[0]));
      const Expr<T> terms = case_.sources.size() == 2 ? a * views_[1] : Expr<T>(a);
      if (case_.kind == Kind::sum) return use(sum(terms, Shape(case_.axes)));
      if constexpr (!std::is_same_v<T, Wide>) {
        if (case_.kind == Kind::max) return use(max(terms, Shape(case_.axes)));
      }
    }
    use(memory_.back());
  }

  /// Checks results spread over the whole shape, as many as fit within `max_terms`.
  void check(Index max_terms) const {
    Numbers extents = case_.shape;
    Index terms = 1;
    for (const Index axis : case_.axes)
      terms *= case_.kind == Kind::scan ? extents[axis] : std::exchange(extents[axis], 1);
    const Index count = detail::count_of(Shape(extents));
    run([&](const auto& result) {
      const bool is_small = result.size() < 1 << 20;
      const auto all = is_small ? result.to_vector() : decltype(result.to_vector())();
      const Index samples = std::clamp<Index>(max_terms / terms, 1, is_small ? count : 32);
      for (Index sample = 1; sample <= samples; ++sample) {
        Numbers point(extents.size());
        for (Index axis = std::ssize(point), i = count * sample / samples - 1; axis-- > 0;)
          point[axis] = std::exchange(i, i / extents[axis]) % extents[axis];
        const Index at = case_.result.at(point);
        compare(widened(is_small ? all[at] : ravel(result)(at).item()), expected(point));
      }
    });
  }

 private:
  View<T> view_of(const Placement& place) {
    Array<T>& memory = memory_.emplace_back(empty<T>({place.span / period + 1, period}));
    copy(memory, array<T>(table_));
    return wrap(memory.data() + place.first, Shape(case_.shape), Shape(place.strides),
                default_device());
  }

  Wide expected(Numbers point) const {
    if (case_.axes.empty()) {
      const auto term = [&](int i) { return widened(table_[case_.sources[i].at(point) % period]); };
      return case_.kind == Kind::formula ? term(0) + 2.0 * term(1) : term(0);
    }
    Numbers ends = case_.shape, outer = case_.axes;
    if (case_.kind == Kind::scan) ends[outer[0]] = std::exchange(point[outer[0]], 0) + 1;
    std::ranges::sort(outer, {}, [&](Index axis) { return ends[axis]; });
    const Index longest = outer.back();
    outer.pop_back();
    double total = case_.kind == Kind::max ? -1e9 : 0;
    do total = absorb_line(total, point, longest, ends[longest]);
    while (advance(point, outer, ends));
    return total;
  }

  /// Absorbs `count` terms along an axis. A row may have 500 million, so this loop is kept light.
  double absorb_line(double total, const Numbers& point, Index axis, Index count) const {
    const Placement &first = case_.sources.front(), &second = case_.sources.back();
    const bool is_product = case_.sources.size() == 2, is_max = case_.kind == Kind::max;
    const Index step_a = (first.strides[axis] % period + period) % period;
    const Index step_b = (second.strides[axis] % period + period) % period;
    const double* reals = reals_.data();
    for (Index a = first.at(point) % period, b = second.at(point) % period; count > 0; --count) {
      const double term = is_product ? reals[a] * reals[b] : reals[a];
      total = !is_max ? total + term : term > total ? term : total;
      a += a + step_a < period ? step_a : step_a - period;
      b += b + step_b < period ? step_b : step_b - period;
    }
    return total;
  }

  void compare(Wide actual, Wide wanted) const {
    if constexpr (std::is_same_v<T, float> || sizeof(T) == 2)
      wanted = widened(static_cast<T>(wanted.real()));
    if (actual == wanted) return;
    throw Error(case_.description() + ": a result is " + std::to_string(actual.real()) + ", not " +
                std::to_string(wanted.real()));
  }

  const Case& case_;
  std::vector<T> table_;
  std::vector<double> reals_;
  std::vector<Array<T>> memory_;
  std::vector<View<T>> views_;
};

template <class Use>
void with_trial(const Case& it, const Use& use) {
  switch (it.element) {
    case Case::Element::u8: return use(Trial<std::uint8_t>(it));
    case Case::Element::f16: return use(Trial<float16>(it));
    case Case::Element::f32: return use(Trial<float>(it));
    case Case::Element::f64: return use(Trial<double>(it));
    case Case::Element::c128: return use(Trial<Wide>(it));
    case Case::Element::three_bytes: return use(Trial<Three<std::uint8_t>>(it));
    case Case::Element::three_floats: return use(Trial<Three<float>>(it));
  }
}

/// Uses several threads, because compilation takes most of the time.
void check_all(const std::vector<Case>& cases) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 16U));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t i = next++; i < cases.size(); i = next++)
        with_trial(cases[i], [](const auto& trial) { trial.check(Index{1} << 22); });
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

/// The median of three batches, after a warm-up.
double bytes_per_second(double bytes, const std::function<void()>& call) {
  seconds_for(call, 1);
  constexpr double batch_seconds = 0.003;  // the wait that ends a batch adds under 1% to this
  const auto count =
      static_cast<Index>(std::clamp(batch_seconds / seconds_for(call, 1), 1.0, 20.0));
  std::array times{seconds_for(call, count), seconds_for(call, count), seconds_for(call, count)};
  std::ranges::sort(times);
  return bytes / times[1];
}

void time_all(const std::vector<Case>& cases, const Numbers& numbers, Index copy_bytes) {
  Array<std::uint8_t> to = empty<std::uint8_t>({copy_bytes}), from = ones_like(to);
  const double ceiling =
      bytes_per_second(2 * static_cast<double>(copy_bytes), [&] { copy(to, from); });
  std::printf("layouts_copy_gb_s %.0f\n", ceiling / 1e9);
  std::vector<double> fractions;
  for (const Case& it : cases) {
    with_trial(it, [&](const auto& trial) {
      const auto call = [&] { trial.run([](const auto& /*result*/) {}); };
      fractions.push_back(bytes_per_second(it.touched_bytes(), call) / ceiling);
    });
    std::printf("case_%s %.3f %s\n", std::to_string(numbers[fractions.size() - 1]).c_str(),
                fractions.back(), it.description().c_str());
  }
  std::ranges::sort(fractions);
  std::printf("layouts_median %.3f\nlayouts_least %.3f\n", fractions[fractions.size() / 2],
              fractions[0]);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  CLI::App app("Sweeps over random layouts on the default device.", "weft_layouts");
  int count = 480;
  int seed = 0;
  bench::Numbers numbers;
  bool small = false;
  app.add_option("--cases", count, "How many")->check(CLI::Range(1, 100000));
  app.add_option("--seed", seed, "The number of the first case")->check(CLI::NonNegativeNumber);
  app.add_option("--only", numbers, "Run the cases with these numbers instead")->delimiter(',');
  app.add_flag("--small", small, "Use small arrays, to check results rather than speed");
  CLI11_PARSE(app, argc, argv);

  const bench::Index least_bytes = small ? 64 << 10 : 64 << 20;
  if (numbers.empty()) {
    numbers.resize(count);
    std::iota(numbers.begin(), numbers.end(), seed);
  }
  std::vector<bench::Case> cases;
  for (const bench::Index number : numbers)
    cases.push_back(bench::random_case(number, static_cast<double>(least_bytes)));
  bench::check_all(cases);
  bench::time_all(cases, numbers, 16 * least_bytes);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft_layouts: %s\n", error.what());
  return 1;
}
