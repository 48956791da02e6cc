// Random nests of conds and loops, traced, against plain loops on the host.
#include <random>

#include "support.hpp"

namespace test {
namespace {

struct ControlStatement {
  enum Kind : std::uint8_t { shift, smooth, exchange, scan, total, poke, branch, repeat, iterate };

  Kind kind;
  std::size_t to, from;
  std::int64_t count;
  std::vector<ControlStatement> body = {}, otherwise = {};
};
using ControlBlock = std::vector<ControlStatement>;

constexpr std::int64_t control_modulus = 1009;

/// All its loops together run each statement at most `budget` times.
ControlBlock random_control_block(std::mt19937& random, int depth, std::int64_t budget) {
  using It = ControlStatement;
  ControlBlock block(depth == 0 ? 1 : 1 + random() % 3);
  for (It& it : block) {
    const auto kinds = depth < 3 ? It::iterate + 1 : It::branch;
    it.kind = static_cast<It::Kind>(depth == 0 ? It::repeat + random() % 2 : random() % kinds);
    it.to = random() % 3;
    it.from = (it.to + 1 + random() % 2) % 3;
    it.count = 1 + static_cast<std::int64_t>(random() % std::min<std::int64_t>(budget, 40));
    if (it.kind >= It::branch)
      it.body =
          random_control_block(random, depth + 1, budget / (it.kind == It::branch ? 1 : it.count));
    if (it.kind == It::branch) it.otherwise = random_control_block(random, depth + 1, budget);
  }
  return block;
}

/// `k` counts the iterations of the innermost loop.
void run_on_host(const ControlBlock& block, std::vector<std::vector<std::int64_t>>& state,
                 std::int64_t k) {
  for (const ControlStatement& it : block) {
    std::vector<std::int64_t>& a = state[it.to];
    const std::vector<std::int64_t> old = a, b = state[it.from];
    const std::int64_t n = std::ssize(a),
                       sum = std::accumulate(b.begin(), b.end(), std::int64_t{0});
    const std::int64_t count =
        it.kind == ControlStatement::iterate ? b[0] % (it.count + 1) : it.count;
    switch (it.kind) {
      case ControlStatement::shift:
        for (std::int64_t i = 0; i < n; ++i) a[i] = (old[(i + 1) % n] + b[i] + k) % control_modulus;
        break;
      case ControlStatement::smooth:
        for (std::int64_t i = 1; i < n - 1; ++i) a[i] = (b[i - 1] + 2 * b[i + 1]) % control_modulus;
        break;
      case ControlStatement::exchange: std::swap(a, state[it.from]); break;
      case ControlStatement::scan:
        std::partial_sum(b.begin(), b.end(), a.begin());
        for (std::int64_t& value : a) value %= control_modulus;
        break;
      case ControlStatement::total:
        for (std::int64_t& value : a) value = (value + sum) % control_modulus;
        break;
      case ControlStatement::poke: a[k % n] = b[(k + 1) % n]; break;
      case ControlStatement::branch:
        run_on_host((b[0] + k) % 2 == 0 ? it.body : it.otherwise, state, k);
        break;
      default:
        for (std::int64_t i = 0; i < count; ++i) run_on_host(it.body, state, i);
    }
  }
}

using ControlState = std::array<Array<std::int64_t>, 3>;

void run_on_device(const ControlBlock& block, ControlState& state, const Array<std::int64_t>& k) {
  for (const ControlStatement& it : block) {
    Array<std::int64_t>&a = state[it.to], &b = state[it.from];
    const std::int64_t n = a.size();
    Array<std::int64_t> i = zeros<std::int64_t>({});
    const auto iteration = [&](ControlState& own) { run_on_device(it.body, own, i), i += 1; };
    switch (it.kind) {
      case ControlStatement::shift: a = (roll(a, -1, 0) + b + k) % control_modulus; break;
      case ControlStatement::smooth:
        a(range(1, n - 1)) = (b(range(0, n - 2)) + 2 * b(range(2, n))) % control_modulus;
        break;
      case ControlStatement::exchange: {
        const Array<std::int64_t> old = a;
        a = b, b = old;
        break;
      }
      case ControlStatement::scan: a = cumsum(b) % control_modulus; break;
      case ControlStatement::total: a = (a + sum(b)) % control_modulus; break;
      case ControlStatement::poke: scatter(a, k % n, take(b, (k + 1) % n), 0); break;
      case ControlStatement::branch: {
        const Array<bool> is_even = (b(0) + k) % 2 == 0;
        cond(
            is_even, [&](ControlState& own) { run_on_device(it.body, own, k); },
            [&](ControlState& own) { run_on_device(it.otherwise, own, k); }, state);
        break;
      }
      case ControlStatement::repeat: repeat_n(it.count, iteration, state); break;
      default: {
        const Array<std::int64_t> count = b(0) % (it.count + 1);
        repeat_n(count, iteration, state);
      }
    }
  }
}

unsigned long control_setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoul(value, nullptr, 10) : 1;
}

TEST(RandomControl, AgreesWithTheHostAtEverySize) {
  for (unsigned long round = 0; round < control_setting("WEFT_TEST_ROUNDS"); ++round) {
    std::mt19937 random(control_setting("WEFT_TEST_SEED") + 1000 * round);
    const ControlBlock block = random_control_block(random, 0, 80);
    auto traced =
        jit([&](ControlState& state) { run_on_device(block, state, zeros<std::int64_t>({})); });
    for (const std::int64_t size : {3 + random() % 600, 20000 + random() % 20000}) {
      for (int call = 0; call < 3; ++call) {  // the later ones capture and update graphs
        std::vector<std::vector<std::int64_t>> expected;
        ControlState state;
        for (Array<std::int64_t>& part : state)
          part = array(expected.emplace_back(
              listed(size, [&](int) -> std::int64_t { return random() % 1000; })));
        traced(state);
        run_on_host(block, expected, 0);
        for (std::size_t i = 0; i < state.size(); ++i)
          ASSERT_TRUE(state[i].to_vector() == expected[i])
              << "round " << round << ", size " << size;
      }
    }
  }
}

TEST(RandomControl, AgreesWithTheHostUnderVmap) {
  constexpr std::int64_t replicas = 5, size = 7;
  for (unsigned long round = 0; round < 2 * control_setting("WEFT_TEST_ROUNDS"); ++round) {
    std::mt19937 random(control_setting("WEFT_TEST_SEED") + 1000 * round);
    const ControlBlock block = random_control_block(random, 0, 40);
    ControlState state;
    for (Array<std::int64_t>& part : state)
      part = array(listed(replicas * size, [&](int) -> std::int64_t { return random() % 1000; }),
                   {replicas, size});
    const ControlState before = state;
    vmap([&](ControlState& own) { run_on_device(block, own, zeros<std::int64_t>({})); })(state);
    for (std::int64_t replica = 0; replica < replicas; ++replica) {
      std::vector<std::vector<std::int64_t>> expected;
      for (const Array<std::int64_t>& part : before) expected.push_back(part(replica).to_vector());
      run_on_host(block, expected, 0);
      for (std::size_t i = 0; i < state.size(); ++i)
        ASSERT_EQ(state[i](replica).to_vector(), expected[i]) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace test
