// For the tests that look behind the stand-in.
#pragma once

#include <dlfcn.h>

#include "../support.hpp"

namespace test {

/// Calls one of HIP's functions, as a user's own code would.
template <class... Arguments>
int call_hip(const char* function, Arguments... arguments) {
  void* runtime = dlopen(std::getenv("HIP_STAND_IN_RUNTIME"), RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(runtime, function))(arguments...);
}

/// Calls one of the stand-in's own functions, which are there for these tests.
template <class Value>
void tell_stand_in(const char* function, Value value) {
  void* runtime = dlopen(std::getenv("HIP_STAND_IN_RUNTIME"), RTLD_NOW);
  reinterpret_cast<void (*)(Value)>(dlsym(runtime, function))(value);
}

/// A line for each copy, launch and library call that the work asks for.
template <class Work>
std::string log_of(const Work& work) {
  testing::internal::CaptureStdout();
  tell_stand_in("stand_in_log", true);
  work();
  tell_stand_in("stand_in_log", false);
  std::fflush(stdout);
  return testing::internal::GetCapturedStdout();
}

/// For a test that spoils the process, or that needs a fresh one. It is the test's only statement.
template <class Body>
void in_own_process(const Body& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // which starts the program anew
  const auto run = [&] {
    body();
    const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace test
