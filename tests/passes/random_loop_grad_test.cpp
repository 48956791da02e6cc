// Derivatives of random nests of loops and conds, against plain loops over dual numbers.
#include <random>

#include "support.hpp"

namespace test {
namespace {

constexpr std::int64_t loop_width = 6, loop_rows = 40;

struct LoopStatement {
  // clang-format off
  enum Kind : std::uint8_t {
    bend, mix, product, force, force_point,
    write_row, read_row, add_to_row, write_column, write_point, write_part, write_first, take_rows, add_to_rows,
    branch, stretch, repeat, counted, adaptive
  };
  // clang-format on

  Kind kind;
  std::size_t to;
  std::int64_t count;
  std::vector<LoopStatement> body = {}, otherwise = {};
};
using LoopBlock = std::vector<LoopStatement>;

/// All its loops together run each statement at most `budget` times.
LoopBlock random_loop_block(std::mt19937& random, int depth, std::int64_t budget) {
  using It = LoopStatement;
  LoopBlock block(depth == 0 ? 1 : 2 + random() % 2);
  for (It& it : block) {
    const bool nests = depth == 0 || (depth < 3 && random() % (3 + 2 * depth) == 0);
    const int first = depth == 0 ? It::repeat : nests ? It::branch : 0;
    it.kind =
        static_cast<It::Kind>(first + random() % ((nests ? It::adaptive + 1 : It::branch) - first));
    it.to = random() % 2;
    it.count = 1 + static_cast<std::int64_t>(random() % std::min<std::int64_t>(budget, 30));
    if (nests)
      it.body =
          random_loop_block(random, depth + 1, budget / (it.kind < It::repeat ? 1 : it.count));
    if (it.kind == It::branch) it.otherwise = random_loop_block(random, depth + 1, budget);
  }
  return block;
}

/// A number with its derivatives in two directions, and its mixed second derivative.
struct HyperDual {
  double value = 0, first = 0, second = 0, mixed = 0;

  HyperDual operator+(const HyperDual& b) const {
    return {value + b.value, first + b.first, second + b.second, mixed + b.mixed};
  }
  HyperDual operator*(const HyperDual& b) const {
    return {value * b.value, first * b.value + value * b.first, second * b.value + value * b.second,
            mixed * b.value + first * b.second + second * b.first + value * b.mixed};
  }
  HyperDual sine() const {
    const double s = std::sin(value), c = std::cos(value);
    return {s, c * first, c * second, c * mixed - s * first * second};
  }
};

/// The argument's rows are the forcing, and also give the first state and a matrix.
class HostLoops {
 public:
  using Row = std::array<HyperDual, loop_width>;

  explicit HostLoops(const std::vector<Row>& x) : x_(x), history_(x), u_{x[0], x[1]} {}

  HyperDual loss(const LoopBlock& block) {
    run(block, 0);
    HyperDual total;
    for (std::int64_t i = 0; i < loop_width; ++i) {
      total = total + u_[0][i] * u_[1][i];
      for (const Row& row : history_) total = total + row[i].sine();
    }
    return total;
  }

 private:
  void run(const LoopBlock& block, std::int64_t k) {
    for (const LoopStatement& it : block) {
      if (it.kind < LoopStatement::branch) {
        const Row old = u_[it.to];
        for (std::int64_t i = 0; i < loop_width; ++i)
          run_at(it, old, (k + it.count) % loop_rows, i);
      } else if (it.kind <= LoopStatement::stretch) {
        run(it.kind == LoopStatement::stretch || (k + it.count) % 2 == 0 ? it.body : it.otherwise,
            k);
      } else {
        const std::int64_t count =
            it.kind == LoopStatement::repeat ? it.count : (k + it.count) % (it.count + 1);
        for (std::int64_t i = 0; i < count; ++i) run(it.body, i);
      }
    }
  }

  void run_at(const LoopStatement& it, const Row& old, std::int64_t row, std::int64_t i) {
    using It = LoopStatement;
    const HyperDual half{0.5};
    const std::int64_t before = (row + loop_rows - 1) % loop_rows, column = row % loop_width;
    HyperDual& a = u_[it.to][i];
    const Row& b = u_[1 - it.to];
    switch (it.kind) {
      case It::bend: a = (a + half * b[i]).sine(); break;
      case It::mix: a = (half * a + half * old[(i + 1) % loop_width] * b[i]).sine(); break;
      case It::product:
        a = {};
        for (std::int64_t j = 0; j < loop_width; ++j) a = a + x_[i][j] * old[j];
        a = (half * a).sine();
        break;
      case It::force: a = (a * x_[row][i]).sine(); break;
      case It::force_point: a = (a + x_[row][column]).sine(); break;
      case It::write_row: history_[row][i] = a * b[i]; break;
      case It::read_row: a = (a * history_[before][i] + half).sine(); break;
      case It::add_to_row: history_[row][i] = history_[row][i] + half * a; break;
      case It::write_column: history_[2 + i][column] = a; break;
      case It::write_point: history_[row][column] = old[0] * b[1]; break;
      case It::write_part: history_[row][i] = i >= 1 && i < 4 ? a : history_[row][i]; break;
      case It::write_first: history_[0][i] = (history_[1][i] * a).sine(); break;
      case It::take_rows: a = (a + history_[row][i] * history_[before][i]).sine(); break;
      default:
        for (const std::int64_t each : {row, row / 2})
          history_[each][i] = history_[each][i] + half * a;
    }
  }

  std::vector<Row> x_, history_;
  std::array<Row, 2> u_;
};

class DeviceLoops {
 public:
  explicit DeviceLoops(const Array<double>& x) : x_(x), history_(x), u_{eval(x(0)), eval(x(1))} {}

  Array<double> loss(const LoopBlock& block) {
    run(block, zeros<std::int64_t>({}));
    return sum(u_[0] * u_[1]) + sum(sin(history_));
  }

 private:
  void run(const LoopBlock& block, const Array<std::int64_t>& k) {
    using It = LoopStatement;
    for (const It& it : block) {
      const auto iteration = [&](const auto& i) { run(it.body, i); };
      const Array<std::int64_t> count = (k + it.count) % (it.count + 1);
      Array<double> time = zeros({});
      switch (it.kind) {
        case It::branch:
          cond((k + it.count) % 2 == 0, [&] { run(it.body, k); }, [&] { run(it.otherwise, k); });
          break;
        case It::stretch: checkpoint([&] { return run(it.body, k), sum(u_[0]); })(); break;
        case It::repeat: for_n(it.count, iteration); break;
        case It::counted: for_n(count, iteration); break;
        case It::adaptive:
          while_loop([&] { return time < count; },
                     [&] { iteration(cast<std::int64_t>(time)), time += 1; });
          break;
        default: run_simple(it, (k + it.count) % loop_rows);
      }
    }
  }

  void run_simple(const LoopStatement& it, const Array<std::int64_t>& row) {
    using It = LoopStatement;
    const Array<std::int64_t> column = row % loop_width;
    Array<double>&a = u_[it.to], &b = u_[1 - it.to];
    switch (it.kind) {
      case It::bend: a = sin(a + 0.5 * b); break;
      case It::mix: a = sin(0.5 * a + 0.5 * roll(a, -1, 0) * b); break;
      case It::product: a = sin(0.5 * matmul(x_(range(0, loop_width)), a)); break;
      case It::force: a = sin(a * x_(row)); break;
      case It::force_point: a = sin(a + x_(row, column)); break;
      case It::write_row: history_(row) = a * b; break;
      case It::read_row: a = sin(a * history_(row - 1) + 0.5); break;
      case It::add_to_row: history_(row) += 0.5 * a; break;
      case It::write_column: history_(range(2, 2 + loop_width), column) = a; break;
      case It::write_point: history_(row, column) = a(0) * b(1); break;
      case It::write_part: history_(row, range(1, 4)) = a(range(1, 4)); break;
      case It::write_first: history_(0) = sin(history_(1) * a); break;
      case It::take_rows: a = sin(a + prod(take(history_, row - arange(2), 0), 0)); break;
      default:
        scatter_add(history_, row / (arange(2) + 1), broadcast_to(0.5 * a, {2, loop_width}), 0);
    }
  }

  const Array<double>& x_;
  Array<double> history_;
  std::array<Array<double>, 2> u_;
};

TEST(RandomLoopGrad, AgreesWithDualNumbers) {
  const auto setting = [](const char* name, unsigned long otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::strtoul(value, nullptr, 10) : otherwise;
  };
  for (unsigned long round = 0; round < setting("WEFT_TEST_ROUNDS", 2); ++round) {
    const unsigned long seed = setting("WEFT_TEST_SEED", 1) + 1000 * round;
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const LoopBlock block = random_loop_block(random, 0, 60);
    std::vector<HostLoops::Row> rows(loop_rows);
    std::array<std::vector<double>, 3> parts;
    for (HostLoops::Row& row : rows) {
      for (HyperDual& it : row) {
        for (std::vector<double>& part : parts)
          part.push_back(static_cast<double>(random() % 2001) / 1000 - 1);
        it = {parts[0].back(), parts[1].back(), parts[2].back()};
      }
    }
    const auto matrix = [&](int i) {
      return eval(reshape(array(parts[i]), {loop_rows, loop_width}));
    };
    const Array<double> x = matrix(0), v = matrix(1), w = matrix(2);
    const HyperDual expected = HostLoops(rows).loss(block);
    const auto f = [&](const Array<double>& a) { return DeviceLoops(a).loss(block); };
    const GradOptions options{.memory = std::array{0, 2000, 20000, 1 << 30}[random() % 4]};
    const auto expect_near = [](const Array<double>& found, double wanted) {
      EXPECT_NEAR(found.item(), wanted, 1e-9 * (1 + std::abs(wanted)));
    };

    const auto [value, slope] = value_and_grad(f, options)(x);
    expect_near(value, expected.value);
    expect_near(sum(slope * v), expected.first);
    const auto along_v = [&](const Array<double>& a) { return jvp(f, a, v).second; };
    const auto slope_on_v = [&](const Array<double>& a) { return sum(grad(f, options)(a) * v); };
    switch (random() % 5) {
      case 0: expect_near(along_v(x), expected.first); break;
      case 1: expect_near(jvp(along_v, x, w).second, expected.mixed); break;
      case 2: expect_near(sum(grad(along_v, options)(x) * w), expected.mixed); break;
      case 3: expect_near(jvp(slope_on_v, x, w).second, expected.mixed); break;
      default: expect_near(sum(grad(slope_on_v, options)(x) * w), expected.mixed);
    }
  }
}

}  // namespace
}  // namespace test
