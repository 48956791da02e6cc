// Random stencils, in loops and in chains, under random schedules, against plain loops on the host.
#include "stencil/forcing.hpp"
#include "stencil/random_stencils.hpp"

namespace test::random_stencils {
namespace {

/// Returns whether the program was tiled.
bool check_program(unsigned seed, int rank, bool in_loop) {
  Maker maker(seed, rank);
  const std::int64_t steps = in_loop ? maker.between(2, 11) : 2;
  std::vector<Statement> statements(maker.between(2, 4));
  for (Statement& statement : statements) statement = maker.statement(in_loop);

  Indices stacked = maker.shape;
  stacked.insert(stacked.begin(), steps);
  HostState host{{}, maker.noise(stacked), maker.noise({steps})};
  for (int i = 0; i < maker.field_count; ++i) host.fields.push_back(maker.noise(maker.shape));
  const std::vector<Word> table = maker.noise({steps}).elements;
  const auto uploaded = [](const HostArray& a) { return array(a.elements, Shape(a.shape)); };
  DeviceState device{{}, uploaded(host.history), uploaded(host.probes)};
  for (const HostArray& field : host.fields) device.fields.push_back(uploaded(field));
  const Array<Word> device_table = array(table);

  for (std::int64_t k = 0; k < steps; ++k) {
    for (const Statement& statement : statements) statement.on_host(host, k, table);
  }
  auto run = jit([&](DeviceState& state) {
    const auto step = [&](const Expr<std::int64_t>& k, DeviceState& s) {
      for (const Statement& statement : statements) statement.on_device(s, k, device_table);
    };
    if (in_loop) return for_n(steps, step, state);
    for (std::int64_t k = 0; k < steps; ++k) step(zeros<std::int64_t>({}) + k, state);
  });
  const RandomSchedules forced(seed);
  const std::string plan = explain(run, device);
  SCOPED_TRACE("seed " + std::to_string(seed) + ", " + to_string(Shape(maker.shape)) + "\n" + plan);
  run(device);
  for (int i = 0; i < maker.field_count; ++i)
    EXPECT_TRUE(device.fields[i].to_vector() == host.fields[i].elements) << "field " << i;
  EXPECT_TRUE(device.history.to_vector() == host.history.elements);
  EXPECT_EQ(device.probes.to_vector(), host.probes.elements);
  return is_tiled(plan);
}

void check_programs(int rank, bool in_loop, unsigned count) {
  count *= from_environment("WEFT_TEST_ROUNDS", 1);
  const unsigned first = 100000 * from_environment("WEFT_TEST_SEED", 0) + 10000 * rank;
  unsigned tiled = 0;
  for (unsigned round = 0; round < count && !testing::Test::HasFailure(); ++round)
    tiled += check_program(first + round, rank, in_loop) ? 1 : 0;
  EXPECT_GT(tiled, 0U);
}

TEST(RandomStencils, LoopsInOneDimension) { check_programs(1, true, 4); }
TEST(RandomStencils, LoopsInTwoDimensions) { check_programs(2, true, 6); }
TEST(RandomStencils, LoopsInThreeDimensions) { check_programs(3, true, 6); }
TEST(RandomStencils, ChainsInTwoDimensions) { check_programs(2, false, 3); }
TEST(RandomStencils, ChainsInThreeDimensions) { check_programs(3, false, 3); }

}  // namespace
}  // namespace test::random_stencils
