// What the tests share. Each runs on the device that WEFT_DEVICE names.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <weft/weft.hpp>

namespace test {

using namespace weft;

/// Expects the elements, in row-major order.
#define EXPECT_ELEMENTS(array, ...) \
  EXPECT_THAT((array).to_vector(), ::testing::ElementsAre(__VA_ARGS__))
/// Expects an exception of the type, whose message holds the text.
#define EXPECT_REFUSED(statement, Exception, text)   \
  EXPECT_THAT([&] { static_cast<void>(statement); }, \
              ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(text)))

/// Checked on the host, so that no kernel vouches for another.
template <class A, class V>
bool all_equal(const A& a, V value) {
  const auto values = a.to_vector();
  return std::count(values.begin(), values.end(), value) == a.size();
}

/// 0, 1, 2, ... made on the host.
template <class T>
Array<T> counted(const Shape& shape, Place place = default_device()) {
  std::vector<T> values(detail::count_of(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(static_cast<int>(i));
  return array(values, shape, place);
}

/// f(0), f(1), ...
template <class Function>
auto listed(std::int64_t size, const Function& f) {
  std::vector<decltype(f(0))> values(size);
  for (int i = 0; i < size; ++i) values[i] = f(i);
  return values;
}

inline std::vector<Place> own_places() {
  return {
      default_device(), {default_device(), Memory::pinned}, {default_device(), Memory::unified}};
}

inline Device other_device() {
  return device(default_device() == device("sim:64") ? "sim:32" : "sim:64");
}

inline std::vector<Place> all_places() {
  std::vector<Place> places = own_places();
  places.insert(places.end(), {cpu(), other_device(), {other_device(), Memory::pinned}});
  return places;
}

/// How much `action` adds to one of the counters.
template <class Action>
std::int64_t added(std::int64_t Counters::*counter, const Action& action) {
  const std::int64_t before = counters().*counter;
  action();
  return counters().*counter - before;
}

/// Allows `bytes` beyond what is in use, for a scope.
class MemoryLimit {
 public:
  explicit MemoryLimit(std::size_t bytes, Device device = default_device()) : device_(device) {
    set_memory_limit(device, memory_info(device).used + bytes);
  }
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit() { set_memory_limit(device_, memory_info(device_).total); }

 private:
  Device device_;
};

inline unsigned from_environment(const char* name, unsigned otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoul(value) : otherwise;
}

/// Sets a variable of the environment for a scope.
class ScopedSetting {
 public:
  ScopedSetting(const char* name, const char* value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value, 1);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { setenv(name_, before_.c_str(), 1); }

 private:
  const char* name_;
  std::string before_;
};

/// Keeps a card's current stream busy for some milliseconds. The simulator and the stand-in for
/// HIP hold work back by themselves.
inline void queue_slow_work() {
  const Backend backend = default_device().backend();
  const bool is_card = backend == Backend::cuda ||
                       (backend == Backend::hip && std::getenv("HIP_STAND_IN_TARGETS") == nullptr);
  static_cast<void>(sum(sin(broadcast_to(ones<double>({1024}), {is_card ? 1 << 19 : 2, 1024}) *
                            arange<double>(is_card ? 1 << 19 : 2)(all(), newaxis))));
}

/// Does the work on the stream, behind some that is slow.
template <class Work>
auto on(const Stream& stream, const Work& work) {
  const StreamScope use(stream);
  queue_slow_work();
  return work();
}

}  // namespace test
