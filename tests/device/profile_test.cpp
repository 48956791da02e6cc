// Profiles: what they see, and the bytes that they count.
#include <cmath>
#include <set>
#include <thread>

#include "core/footprint.hpp"
#include "device/runtime/profile_log.hpp"
#include "device/vendor/calls.hpp"
#include "support.hpp"

namespace test {
namespace {

using Row = Profile::Row;

/// The sum of the rows whose names begin so.
Row total(const Profile& profile, const std::string& name = "") {
  Row all;
  for (const Row& row : profile.rows()) {
    if (!row.name.starts_with(name)) continue;
    all.calls += row.calls;
    all.seconds += row.seconds;
    all.share += row.share;
    all.bytes = all.bytes < 0 || row.bytes < 0 ? -1 : all.bytes + row.bytes;
  }
  return all;
}

template <class Work>
std::int64_t bytes_of(const Work& work, const std::string& name = "") {
  const Profile profile;
  static_cast<void>(work());
  EXPECT_GT(total(profile, name).calls, 0);
  return total(profile, name).bytes;
}

TEST(Profile, NestsStopsAndSeesAllThreads) {
  Array<float> a = counted<float>({1000}), b = counted<float>({1000});
  Profile outer;
  a += 1;
  {
    const Profile inner;
    std::thread other([&] {
      const StreamScope use{Stream()};
      for (int i = 0; i < 2500; ++i) b += 1;
    });
    for (int i = 0; i < 2500; ++i) a += 1;
    other.join();
    EXPECT_EQ(total(inner).calls, 5000);
  }
  a += 1;
  outer.stop();
  a += 1;
  ASSERT_EQ(outer.rows().size(), 1);
  const Row row = outer.rows()[0];
  EXPECT_EQ(row.device, default_device());
  EXPECT_EQ(row.calls, 5002);
  EXPECT_EQ(row.bytes, 5002 * 8000);
  EXPECT_EQ(row.share, 1);
  EXPECT_DOUBLE_EQ(row.gigabytes_per_second(), 8000 / row.mean_seconds() / 1e9);
  EXPECT_THAT(outer.table(), testing::ContainsRegex("GB/s\nmap_add_f32 .* 5002 .* 100.0% "));
  EXPECT_REFUSED(outer.save("/no/such/folder/profile.json"), IoError, "/no/such/folder");
}

TEST(Profile, CountsEachByteOnce) {
  const Array<float> u = counted<float>({100, 200});
  constexpr int whole = 100 * 200 * 4;
  EXPECT_EQ(bytes_of([&] { return eval(u + u(0)); }), 2 * whole);
  EXPECT_EQ(bytes_of([&] { return eval(u + roll(u, 1, 0)); }), 2 * whole);
  const std::int64_t height = u.shape(0);
  EXPECT_EQ(bytes_of([&] {
              return eval(pad(ravel(u), {{u.size(), 0}})(range(height, height + u.size())) + 1);
            }),
            -1);
  EXPECT_EQ(bytes_of([&] { return eval(u(all(), range(0, 200, 2)) + 1); }), whole);
  const auto stencil = [](const Array<float>& x) {
    const auto at = [&](int i, int j) { return x(range(i, i + 10), range(j, j + 20)); };
    return eval(at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2));
  };
  EXPECT_EQ(bytes_of([&] { return stencil(u); }), (12 * 22 - 4 + 10 * 20) * 4);
  EXPECT_EQ(bytes_of([&] { return jit(stencil)(u); }), (12 * 22 - 4 + 10 * 20) * 4);
  const Array<float> long_row = ones<float>({1 << 21});
  EXPECT_EQ(bytes_of([&] { return sum(long_row); }), (4 << 21) + 4);
  EXPECT_EQ(bytes_of([&] { return matmul(u, transpose(u)); }), whole + 100 * 100 * 4);
}

TEST(Profile, SeesCopiesFillsLibrariesAndUsersKernels) {
  const ScopedSetting choice("WEFT_FFT", "vendor");
  Array<float> a = counted<float>({64}), b = empty<float>({64});
  EXPECT_EQ(bytes_of([&] { b = a; }, "copy"), 512);
  EXPECT_EQ(bytes_of([&] { b = 0; }, "fill"), 256);
  const Array<float> host = counted<float>({64}, cpu()), there = host.to(other_device());
  EXPECT_EQ(bytes_of([&] { return host.to(other_device()); }, "upload"), 256);
  EXPECT_EQ(bytes_of([&] { return there.to(cpu()); }, "download"), 256);
  const Array<int> places = counted<int>({8});
  EXPECT_EQ(bytes_of([&] { return eval(take(a, places)); }), -1);

  const Profile profile;
  kernel("clear", [](Item it, Ref<float> x) { x(it.index(0)) = 0; }).launch({64}, b);
  EXPECT_EQ(profile.rows().at(0).name, "kernel_clear");
  EXPECT_TRUE(std::isnan(profile.rows()[0].gigabytes_per_second()));
  EXPECT_THAT(profile.table(), testing::EndsWith(" -\n"));
  if (detail::has_library(detail::Service::transforms, default_device().backend())) {
    EXPECT_EQ(bytes_of([&] { return fft::rfft(a); }, "library_fft"), 256 + 33 * 8);
  }
}

TEST(Profile, SeesEachKernelOfAReplayedFunction) {
  auto smooth = jit([](Array<float>& u) {
    repeat_n(
        5, [](Array<float>& v) { v = flip(v) + v; }, u);
  });
  Array<float> u = ones<float>({1 << 16});
  for (int call = 0; call < 3; ++call) smooth(u);
  const Profile profile;
  const std::int64_t launches = added(&Counters::launches, [&] { smooth(u); });
  EXPECT_GE(launches, 3);
  EXPECT_EQ(total(profile).calls, launches);
  EXPECT_TRUE(all_equal(u, 1 << 20));
}

TEST(ProfileLog, IsBoundedAndEscapesNames) {
  using detail::ProfileLog;
  ProfileLog log;
  log.add({"a\"\\\n\xff", cpu(), 0, 8, log.origin, 1e-6});
  EXPECT_THAT(log.trace_json(), testing::HasSubstr(R"("name":"a\u0022\u005c\u000a\u00ff")"));
  for (std::size_t i = 0; i < ProfileLog::max_slices + 9; ++i)
    log.add({std::to_string(i), cpu(), 0, 8, log.origin, 1e-6});
  EXPECT_EQ(log.slices.size(), ProfileLog::max_slices);
  EXPECT_EQ(log.rows().size(), ProfileLog::max_rows + 1);
  EXPECT_EQ(log.rows()[0].name, "(others)");
  EXPECT_THAT(log.table(), testing::HasSubstr("10 more are in this table only"));
}

TEST(Footprint, OfStencilsAndWindowsIsTheirSetOfBytes) {
  using detail::Footprint;
  const auto check = [](const Shape& shape, const Shape& strides, const std::vector<int>& starts) {
    std::vector<Footprint> views;
    std::set<std::int64_t> elements;
    for (const int start : starts) {
      views.push_back({start, {detail::Type::f32, shape, strides}});
      for (int i = 0; i < shape[0] * shape[1]; ++i)
        elements.insert(start + i / shape[1] * strides[0] + i % shape[1] * strides[1]);
    }
    EXPECT_EQ(detail::distinct_bytes(views), 4 * std::ssize(elements));
  };
  check({5, 6}, {400, 4}, {0, 4, 396, 404, 800, 90000});
  check({5, 6}, {-400, 12}, {0, 12, 4, 400});
  check({7, 3}, {8, 8}, {0, 16});
  check({7, 3}, {0, 40}, {0, 0});
  check({9, 10}, {4, 36}, {0, 4});
}

}  // namespace
}  // namespace test
