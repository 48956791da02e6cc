// Fails each call of a mixed program on the simulator in turn. Each trial is a forked child, so it
// meets the caches and the pool as the program would at that step.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mixed_program.hpp"
#include "support/injection.hpp"

namespace test {
namespace {

using detail::Injected;

std::vector<double> values_of(const std::function<double(int, int)>& f) {
  return listed(edge * edge, [&](int k) { return f(k / edge, k % edge); });
}

void expect_values(const Array<double>& array, const std::function<double(int, int)>& f) {
  EXPECT_THAT(array.to_vector(), testing::Pointwise(testing::DoubleNear(1e-9), values_of(f)));
}

/// What arrays hold and what the driver has lent, on both devices, with nothing idle.
std::array<std::uint64_t, 4> memory_held() {
  reclaim();
  reclaim(other_device());
  const MemoryInfo own = memory_info(), other = memory_info(other_device());
  return {own.used, own.free, other.used, other.free};
}

/// What a step does when nothing fails.
struct Control {
  std::int64_t calls;
  std::array<std::uint64_t, 4> memory;
};

bool passes_in_a_child(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_NO_THROW(body());
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

class Failures : public testing::Test {
 protected:
  /// Calls `trial` for each call that each step makes, with that call about to fail.
  void for_each_call(Injected failure, const std::function<void(const Step&)>& trial) {
    std::int64_t calls = 0;
    for (const Step& step : mixed_program()) {
      SCOPED_TRACE(step.name);
      const auto begin = [&](std::int64_t number) {
        // Otherwise the pool would serve most allocations.
        if (failure == Injected::no_memory) memory_held();
        detail::inject(failure, number);
      };
      ASSERT_TRUE(passes_in_a_child([&] {
        begin(INT64_MAX);
        step.run(*arrays_);
        control_->calls = detail::stop_injecting();
        expect_values(arrays_->target, step.expected);
        control_->memory = memory_held();
      }));
      for (std::int64_t number = 1; number <= control_->calls; ++number) {
        ASSERT_TRUE(passes_in_a_child([&] { begin(number), trial(step); })) << "call " << number;
      }
      calls += control_->calls;
      step.run(*arrays_);
      arrays_->target = arrays_->host;
    }
    EXPECT_GT(calls, 0);
    std::cout << calls << " calls were failed, one at a time.\n";
  }

  /// Whether the step threw. If it does not, it must have found another way.
  template <class Exception>
  bool throws(const Step& step, const char* pattern) {
    try {
      step.run(*arrays_);
    } catch (const Exception& error) {
      detail::stop_injecting();
      EXPECT_THAT(error.what(), testing::ContainsRegex(pattern));
      return true;
    }
    detail::stop_injecting();
    return false;
  }

  void expect_recovery(const Step& step) {
    // With no wait first, these meet whatever work the failure left queued without a record.
    std::vector<Array<double>> fresh;
    for (const Device device : {default_device(), other_device()}) {
      for (int i = 0; i < 8; ++i) fresh.push_back(eval(-arrays_->host).to(device));
    }
    synchronize(other_device());
    synchronize();
    for (const Array<double>& array : std::exchange(fresh, {}))
      expect_values(array, [](int i, int j) { return -operand_at(i, j); });
    EXPECT_THAT(arrays_->target.to_vector(), testing::Not(testing::Contains(scribble)));

    const auto& [a, host, pinned, unified, afar, target, side] = *arrays_;
    for (const Array<double>* operand : {&a, &host, &pinned, &unified, &afar})
      expect_values(*operand, operand_at);
    arrays_->target = host;
    step.run(*arrays_);
    expect_values(target, step.expected);
    EXPECT_EQ(memory_held(), control_->memory);
  }

  std::optional<Arrays> arrays_{std::in_place};
  Control* control_ = static_cast<Control*>(
      mmap(nullptr, sizeof(Control), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

/// Each test begins with nothing compiled or planned.
#define IN_A_FRESH_PROCESS(statement) EXPECT_TRUE(passes_in_a_child([&] { statement; }))

TEST_F(Failures, ACallThatFailsIsAnErrorAndTheNextStatementWorks) {
  const auto trial = [&](const Step& step) {
    if (!throws<Error>(step, "the failure was injected|cannot (pin|allocate) "))
      expect_values(arrays_->target, step.expected);
    expect_recovery(step);
  };
  IN_A_FRESH_PROCESS(for_each_call(Injected::error, trial));
}

TEST_F(Failures, RunningOutOfMemoryLeavesTheDestinationAsItWas) {
  const auto trial = [&](const Step& step) {
    const bool threw = throws<OutOfMemory>(step, "cannot ");
    expect_values(arrays_->target, threw ? operand_at : step.expected);
    expect_recovery(step);
  };
  IN_A_FRESH_PROCESS(for_each_call(Injected::no_memory, trial));
}

void expect_all_refused(Array<double>& array, const Array<double>& host) {
  const Device device = array.device();
  const std::string words = device.name() + " is lost";
  EXPECT_REFUSED(array = 0, DeviceLost, words);
  EXPECT_REFUSED(array += 1, DeviceLost, words);
  EXPECT_REFUSED(array = host, DeviceLost, words);
  EXPECT_REFUSED(array.to_vector(), DeviceLost, words);
  EXPECT_REFUSED(array.data(), DeviceLost, words);
  EXPECT_REFUSED(sum(array), DeviceLost, words);
  EXPECT_REFUSED(empty<double>({edge, edge}, device), DeviceLost, words);
  EXPECT_REFUSED(Stream(device), DeviceLost, words);
  EXPECT_REFUSED(memory_info(device), DeviceLost, words);
  EXPECT_REFUSED(synchronize(device), DeviceLost, "the failure was injected");
}

TEST_F(Failures, AfterAFatalOneEveryCallSaysSo) {
  const auto is_lost = [](Device device) {
    try {
      return memory_info(device), false;
    } catch (const DeviceLost&) {
      return true;
    }
  };
  const auto trial = [&](const Step& step) {
    throws<DeviceLost>(step, " is lost");
    const bool is_own = is_lost(default_device());
    expect_all_refused(is_own ? arrays_->a : arrays_->afar, arrays_->host);
    if (is_own) {
      EXPECT_REFUSED(arrays_->pinned.host_span<2>(), DeviceLost, " is lost");
    }
    expect_values(arrays_->host, operand_at);
    arrays_.reset();
  };
  IN_A_FRESH_PROCESS(for_each_call(Injected::loss, trial));
}

void lose_a_source_of_copies() {
  const Array<int> copy = ones<int>({2}).to(other_device());
  EXPECT_ELEMENTS(copy, 1, 1);
  detail::inject(Injected::loss, 1);
  EXPECT_THROW(memory_info(), DeviceLost);
  detail::stop_injecting();
  EXPECT_REFUSED(synchronize(other_device()), DeviceLost, default_device().name() + " is lost");
  EXPECT_ELEMENTS(copy + 1, 2, 2);
}

TEST_F(Failures, AnotherDeviceTellsOfALossOnceAndGoesOn) {
  IN_A_FRESH_PROCESS(lose_a_source_of_copies());
}

TEST_F(Failures, AnAdoptedStreamThatRefusesAWaitLosesNoDevice) {
  static_cast<void>(Stream::adopt(default_device(), nullptr));
  expect_values(arrays_->a, operand_at);
}

}  // namespace
}  // namespace test
