// Copies between layouts and places.
#include "support.hpp"

namespace test {
namespace {

TEST(Copy, AComplexSliceGoesThereAndBack) {
  using Complex = std::complex<double>;
  for (const Place place : all_places()) {
    std::vector<Complex> memory(48);
    for (int i = 0; i < 48; ++i) memory[i] = {1.0 * i, -1.0 * i};
    std::vector<Complex> expected = memory;
    const View<Complex> host = wrap(memory.data(), {4, 3, 4});
    Array<Complex> there = zeros<Complex>({4, 3}, place);
    const Complex* address = there.data();

    there = host(all(), all(), 2);
    there *= 2;
    host(all(), all(), 2) = there;

    for (int i = 2; i < 48; i += 4) expected[i] *= 2;
    EXPECT_EQ(memory, expected) << place;
    EXPECT_EQ(there.data(), address);
  }
}

TEST(Copy, OfNothingDoesNothing) {
  for (const Place to : all_places()) {
    for (const Place from : all_places()) {
      Array<float> destination = empty<float>({0, 3}, to);
      const Array<float> source = empty<float>({3, 0}, from);
      EXPECT_EQ(added(&Counters::launches, [&] { copy(destination, transpose(source)); }), 0);
      EXPECT_EQ(destination.shape(), (Shape{0, 3}));
    }
  }
}

TEST(Copy, WidensAndBroadcastsBetweenPlaces) {
  for (const Place from : all_places()) {
    Array<double> wide = zeros<double>({2, 2});
    copy(wide, array<std::int16_t>({-1, 7}, from));
    EXPECT_ELEMENTS(wide, -1, 7, -1, 7);
  }
}

TEST(Copy, KeepsEveryBit) {
  const std::vector<std::uint16_t> patterns{0x7c01, 0xfe55, 0x8000,
                                            0x0001};  // NaN payloads, -0, a subnormal
  Array<float16> there = empty<float16>({4});
  flip(there) = reinterpret<float16>(array(patterns, cpu()));
  EXPECT_EQ(reinterpret<std::uint16_t>(flip(there)).to_vector(), patterns);
}

// 72 MB: several slabs, and many turns of the ring.
TEST(Copy, LargeStridedViewsNeedOnlyBoundedBuffers) {
  constexpr int rows = 4201;
  constexpr int columns = 4303;
  std::vector<int> memory(std::size_t{rows} * (columns + 1));
  std::iota(memory.begin(), memory.end(), 0);
  const std::vector<int> original = memory;
  const View<int> host = wrap(memory.data(), {rows, columns + 1})(all(), range(columns));
  Array<int> there = empty<int>({columns, rows});
  Array<int> beyond = empty<int>({columns, rows}, other_device());

  const MemoryLimit on_host(40 << 20, cpu());
  const MemoryLimit on_device(40 << 20);
  EXPECT_LE(added(&Counters::launches, [&] { flip(transpose(there), 0) = host; }), 3);
  EXPECT_EQ(there(5, 0).item(), (rows - 1) * (columns + 1) + 5);
  beyond = there;
  there = 0;
  host = -1;
  there = beyond + 0;
  copy(host, flip(transpose(there), 0));
  EXPECT_TRUE(memory == original);
}

TEST(Copy, BetweenPeersIsQueuedAndUsesNoHostMemory) {
  const Device first = device("sim:32");
  const Device second = device("sim:64");
  EXPECT_TRUE(copies_directly(first, second));
  Array<int> source = counted<int>({3, 1000}, first);
  Array<int> dense = empty<int>({3, 1000}, second);
  Array<int> stepped = zeros<int>({2000, 3}, second);
  source += 1;
  const Stream side(second);
  Event arrived(second);
  {
    const MemoryLimit on_host(0, cpu());
    const StreamScope use(side);
    dense = 7;
    dense = source;
    stepped(range(none, none, -2)) = transpose(source);
    arrived.record();
    source = 0;
  }
  EXPECT_FALSE(arrived.is_done());
  EXPECT_ELEMENTS(dense(all(), 999), 1000, 2000, 3000);
  EXPECT_ELEMENTS(stepped(range(2)), 0, 0, 0, 1000, 2000, 3000);
}

TEST(Copy, BetweenPeersCarriesAFaultOfTheSource) {
  const Device first = device("sim:32");
  const Array<int> bad = take(counted<int>({3}, first), array<int>({7}, first));
  EXPECT_THROW(static_cast<void>(bad.to(device("sim:64")).to_vector()), IndexError);
  EXPECT_NO_THROW(synchronize(first));
}

TEST(Copy, BetweenPeersCanBeSentThroughTheHost) {
  const ScopedSetting staged("WEFT_PEER_COPIES", "0");
  EXPECT_FALSE(copies_directly(default_device(), other_device()));
  EXPECT_ELEMENTS(flip(counted<int>({3}), 0).to(other_device()), 2, 1, 0);
}

}  // namespace
}  // namespace test
