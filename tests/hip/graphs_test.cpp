// Replays as HIP graphs. The stand-in aborts at a breach of their rules; see runtime/graphs.cpp.
// WEFT_REPLAY is read once, so each test has a process of its own.
#include "support.hpp"

namespace test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Large enough that a reduction is not fused with what reads it.
constexpr int element_count = 50000;

template <class Body>
void with_replay_setting(const char* value, const Body& body) {
  in_own_process([&] {
    const ScopedSetting replay("WEFT_REPLAY", value);
    body();
  });
}

Array<int> plus_max(const Array<int>& x) { return x + max(x); }

/// The sums have different lengths, so each has kernels of its own.
Array<int> six_sums(const Array<int>& x) {
  Array<int> y = x;
  for (int step = 2; step < 8; ++step) y += cast<int>(sum(x(range(0, none, step))));
  return y;
}

/// A long scan clears its work area, and a replay captures that.
Array<int> fill_and_kernels(const Array<int>& x) {
  const Array<std::int64_t> sums = cumsum(x);
  return cast<int>(sums + flip(sums));
}

Array<int> sums_and_a_fill(const Array<int>& x) { return six_sums(x) + fill_and_kernels(x); }

/// Queues calls at ever-new addresses, drops the traced function, and only then reads the results.
/// Gives the log of the calls.
std::string checked_log(Array<int> (*function)(const Array<int>&), Device card = default_device()) {
  std::vector<Array<int>> arguments, results;
  for (int call = 1; call <= 6; ++call)
    arguments.emplace_back(counted<int>({element_count}, card) % 9 * call);
  std::string log = log_of([&] {
    const auto traced = jit(function);
    for (const Array<int>& x : arguments) results.push_back(traced(x));
  });
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_EQ(results[i].to_vector(), function(arguments[i]).to_vector()) << i;
  return log;
}

int occurrences(const std::string& log, const std::string& word) {
  int count = 0;
  for (auto at = log.find(word); at != std::string::npos; at = log.find(word, at + 1)) ++count;
  return count;
}

TEST(HipGraphs, AreOffUnlessAskedFor) {
  with_replay_setting("", [] { EXPECT_THAT(checked_log(plus_max), Not(HasSubstr("graph"))); });
}

TEST(HipGraphs, FollowNewAddressesWhileEarlierRunsAreQueued) {
  with_replay_setting("2", [] {
    for (const Device card : {device("hip:0"), device("hip:1")}) {
      const std::string log = checked_log(fill_and_kernels, card);
      EXPECT_EQ(occurrences(log, "instantiate"), 1);
      EXPECT_EQ(occurrences(log, "run a graph"), 5);
    }
  });
}

TEST(HipGraphs, HaveBranchesUnlessTheyHoldACapture) {
  with_replay_setting("2", [] {
    EXPECT_THAT(checked_log(six_sums), HasSubstr("instantiate branches"));
    EXPECT_THAT(checked_log(sums_and_a_fill), HasSubstr("instantiate a chain"));
  });
}

TEST(HipGraphs, AreMadeAnewAfterManyUpdates) {
  with_replay_setting("1", [] {
    const auto traced = jit(plus_max);
    const std::array arguments{counted<int>({element_count}), counted<int>({element_count})};
    tell_stand_in("stand_in_run_kernels", false);
    const std::string log = log_of([&] {
      for (int call = 0; call < 7000; ++call) static_cast<void>(traced(arguments[call % 2]));
    });
    EXPECT_EQ(occurrences(log, "instantiate"), 2);
  });
}

class RefusedGraphs : public testing::TestWithParam<std::string> {};

TEST_P(RefusedGraphs, GiveWayToPlainLaunchesAndLeaveNoError) {
  with_replay_setting("2", [] {
    const ScopedSetting fault("HIP_STAND_IN_FAULT", (GetParam() + "=801").c_str());
    EXPECT_LT(occurrences(checked_log(fill_and_kernels), "run a graph"), 5);
    EXPECT_EQ(call_hip("hipGetLastError"), 0);
  });
}

INSTANTIATE_TEST_SUITE_P(Hip, RefusedGraphs,
                         testing::Values("hipGraphCreate", "hipGraphAddKernelNode",
                                         "hipStreamBeginCapture", "hipStreamEndCapture",
                                         "hipGraphAddChildGraphNode",
                                         "hipGraphInstantiateWithFlags",
                                         "hipGraphExecKernelNodeSetParams"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace test
