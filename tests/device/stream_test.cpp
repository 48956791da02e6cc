// Order between streams, the host and threads. The simulator makes a missing wait fail every time.
#include <thread>

#include "support.hpp"

namespace test {
namespace {

constexpr int queued_size = 1 << 16;

TEST(Streams, ScopesNestAndBelongToADeviceAndAThread) {
  const Stream usual = current_stream();
  const Stream outer;
  const Stream inner;
  {
    const StreamScope first(outer);
    {
      const StreamScope second(inner);
      const StreamScope unrelated{Stream(other_device())};
      EXPECT_TRUE(current_stream() == inner);
      std::thread([&] { EXPECT_TRUE(current_stream() == usual); }).join();
    }
    EXPECT_TRUE(current_stream() == outer);
  }
  EXPECT_TRUE(current_stream() == usual);
}

TEST(Streams, ArraysOrderTheirOwnUses) {
  const Stream a;
  const Stream b;
  const Stream c;
  for (const Place place : own_places()) {
    Array<int> x = on(a, [&] { return ones<int>({queued_size}, place); });
    const Array<int> y = on(b, [&] { return eval(x + 1); });  // a read after a write
    const Array<int> z = on(a, [&] { return eval(x + 2); });
    {
      const StreamScope use(c);
      x = 7;  // a write after two reads
    }
    EXPECT_TRUE(all_equal(x, 7));
    EXPECT_TRUE(all_equal(y, 2));
    EXPECT_TRUE(all_equal(z, 3));
    on(a, [&] { x = 8; });
    x(0) = 9;  // a write after a write
    EXPECT_ELEMENTS(x(range(2)), 9, 8);
  }
}

TEST(Streams, AFreedBlockWaitsForItsReaders) {
  const Stream a;
  const Stream b;
  const StreamScope use(a);
  reclaim();
  Array<int> x = ones<int>({queued_size});
  const Array<int> y = on(b, [&] { return eval(x + 1); });
  static_cast<void>(Array<int>(std::move(x)));
  EXPECT_TRUE(all_equal(full({queued_size}, 9), 9));
  EXPECT_TRUE(all_equal(y, 2));
}

TEST(Streams, AnUploadOutlivesItsPinnedSource) {
  const Place pinned = own_places()[1];
  Array<int> there = zeros<int>({queued_size});
  {
    const Array<int> source = ones<int>({queued_size}, pinned);
    queue_slow_work();
    there = source;
  }
  Array<int> recycled = empty<int>({queued_size}, pinned);
  std::fill_n(recycled.host_span<1>().pointer, queued_size, 2);
  EXPECT_TRUE(all_equal(there, 1));
}

TEST(Streams, DeadOnesDoNotGrowThePool) {
  const auto use_one = [] {
    const StreamScope use{Stream()};
    return ones<int>({queued_size});
  };
  EXPECT_TRUE(all_equal(use_one(), 1));
  const MemoryInfo before = memory_info();
  for (int i = 0; i < 1000; ++i) use_one();
  EXPECT_EQ(memory_info().used + memory_info().cached, before.used + before.cached);
}

TEST(Streams, AnAdoptedOneIsTheCallers) {
  const Stream owner;
  Array<int> x;
  {
    const Stream adopted = Stream::adopt(default_device(), owner.native());
    EXPECT_EQ(adopted.native(), owner.native());
    x = on(adopted, [] { return ones<int>({queued_size}); });
  }
  EXPECT_TRUE(all_equal(on(owner, [&] { return eval(x + 1); }), 2));
}

TEST(Events, OrderAndTimeWork) {
  const Stream a;
  const Stream b;
  Array<int> x = zeros<int>({queued_size}, own_places()[1]);
  const int* raw = x.data();
  Event start;
  Event end;
  EXPECT_TRUE(end.is_done());
  EXPECT_REFUSED(seconds_between(start, end), Error, "record");
  start.record(a);
  on(a, [&] { x = 1; });
  end.record(a);
  b.wait(end);
  b.synchronize();
  EXPECT_EQ(raw[queued_size - 1], 1);
  EXPECT_TRUE(end.is_done());
  EXPECT_GT(seconds_between(start, end), 0);

  on(b, [&] { x = 2; });
  synchronize();
  EXPECT_EQ(raw[queued_size - 1], 2);
  EXPECT_REFUSED(end.record(Stream(other_device())), PlaceError, "stream of");
}

TEST(Threads, ShareReadsAndKeepTheirOwnWrites) {
  const Array<std::int64_t> shared = arange(queued_size);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (std::int64_t id = 0; id < 8; ++id) {
    threads.emplace_back([&shared, id] {
      const StreamScope use(id % 2 == 0 ? Stream() : current_stream());
      for (int round = 0; round < 30; ++round) {
        const std::int64_t size = queued_size - 100 * round;
        Array<std::int64_t> mine = shared(range(size)) * id;
        mine = mine.to(cpu()) + 1;
        EXPECT_EQ(sum(mine).item(), id * size * (size - 1) / 2 + size);
      }
    });
  }
}

}  // namespace
}  // namespace test
