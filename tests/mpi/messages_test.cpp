// Messages between two ranks, and among all.
#include "ranks.hpp"

namespace test {
namespace {

using Messages = Ranks;
using Collectives = Ranks;

/// x -> scale * x + shift. Composing two is associative, and depends on their order.
template <class T>
struct Affine {
  T scale, shift;
  bool operator==(const Affine&) const = default;
};
using Map = Affine<std::uint32_t>;

TEST_F(Messages, GoBetweenAnyViewsAndPlaces) {
  for (const Place from : all_places()) {
    for (const Place to : all_places()) {
      const Array<int> source = counted<int>({2, 3}, from) + 10 * own;
      Array<int> destination = zeros<int>({6, 2}, to);
      mpi::sendrecv(transpose(source), next, destination(range(none, none, -2)), previous, world);
      const int n = 10 * previous;
      EXPECT_ELEMENTS(destination, 0, 0, n + 2, n + 5, 0, 0, n + 1, n + 4, 0, 0, n, n + 3);
    }
  }
}

TEST_F(Messages, CarryFormulasStructsAndTheirShape) {
  const int other = own ^ 1;
  if (own % 2 == 1) {
    mpi::send(2 * counted<double>({2, 2}), other, world, 5);
    mpi::send(full({2}, Map{3, 4}), other, world);
    mpi::send(empty<float16>({0, 3}), other, world);
    mpi::send(full({}, true), other, world);
    return;
  }
  Array<double> doubled = empty<double>({2, 2});
  EXPECT_EQ(mpi::receive(doubled, other, world, MPI_ANY_TAG), other);
  EXPECT_ELEMENTS(doubled, 0, 2, 4, 6);
  EXPECT_ELEMENTS(mpi::receive<Map>(other, world), Map{3, 4}, Map{3, 4});
  EXPECT_EQ(mpi::receive<float16>(other, world).shape(), (Shape{0, 3}));
  EXPECT_TRUE(mpi::receive<bool>(other, world, 0, cpu()).item());
}

TEST_F(Messages, FromAnySourceStayWhole) {
  constexpr int size = 9 << 20;
  if (own != 0) return mpi::send(broadcast_to(full({}, own), {size}), 0, world, 77);
  Array<int> x = empty<int>({size});
  int senders = 0;
  for (int i = 1; i < count; ++i) {
    const int sender = mpi::receive(x, MPI_ANY_SOURCE, world, 77);
    EXPECT_TRUE(all_equal(x, sender));
    senders += sender;
  }
  EXPECT_EQ(senders, count * (count - 1) / 2);
}

TEST_F(Messages, AreOrderedWithOtherStreams) {
  const Stream side;
  for (const Place place : own_places()) {
    Array<int> x = zeros<int>({1000}, place);
    Array<int> y = ones<int>({1000}, place);
    on(side, [&] { x += own; });
    const Array<int> before = on(side, [&] { return eval(y + 1); });
    mpi::sendrecv(x, next, y, previous, world);
    x = -1;
    EXPECT_TRUE(all_equal(on(side, [&] { return eval(y + 1); }), previous + 1));
    EXPECT_TRUE(all_equal(before, 2));
  }
}

TEST_F(Messages, OfManyPiecesMayOverlap) {
  constexpr int size = 20 << 20;
  Array<int> x = arange<int>(size) + own;
  mpi::sendrecv(x, next, flip(x, 0), previous, world);
  EXPECT_TRUE(x.to_vector() == listed(size, [&](int i) { return size - 1 - i + previous; }));
}

TEST_F(Messages, ThatDoNotFitAreDroppedAndTheNextArrives) {
  Array<int> x = zeros<int>({2, 3});
  EXPECT_REFUSED(mpi::sendrecv(ones<int>({3, 2}), next, x, previous, world), ShapeError, "(3, 2)");
  EXPECT_REFUSED(mpi::sendrecv(ones<float>({2, 3}), next, x, previous, world), ShapeError,
                 "dropped");
  mpi::sendrecv(x + 1, MPI_PROC_NULL, x, MPI_PROC_NULL, world);
  EXPECT_TRUE(all_equal(x, 0));
  mpi::sendrecv(x + 1, next, x, previous, world);
  mpi::sendrecv(x + 1, own, x, own, world);
  EXPECT_TRUE(all_equal(x, 2));
}

TEST_F(Messages, OfAnotherStructOfThatSizeAreRefused) {
  Array<Map> x = full({2}, Map{1, 2});
  const Array<Affine<float>> other = full({2}, Affine<float>{3, 4});
  EXPECT_REFUSED(mpi::sendrecv(other, next, x, previous, world), ShapeError, "other members");
  EXPECT_REFUSED(own == 1 ? mpi::allgather(x, world).size() : mpi::allgather(other, world).size(),
                 ShapeError, "calls differ");
  EXPECT_TRUE(all_equal(x, Map{1, 2}));
}

/// On the CPU it is thrown at once; elsewhere it stays queued.
void queue_a_fault() {
  const Array<int> bad = array<int>({99});
  synchronize();
  if (!default_device().is_cpu()) static_cast<void>(eval(take(arange<float>(4), bad)));
}

TEST_F(Messages, OutliveAFaultOfOtherWork) {
  if (own % 2 == 0) {
    for (const int value : {1, 2}) mpi::send(full({9}, value), own + 1, world);
    return;
  }
  queue_a_fault();
  const Array<int> first = mpi::receive<int>(own - 1, world);
  if (!default_device().is_cpu()) {
    EXPECT_THROW(synchronize(), IndexError);
  }
  EXPECT_TRUE(all_equal(first, 1));
  EXPECT_TRUE(all_equal(mpi::receive<int>(own - 1, world), 2));
}

TEST_F(Messages, RefuseAMarkedArrayAndClearOneThatTheyFill) {
  Array<int> x = counted<int>({2});
  EXPECT_THROW((x = take(x, {0, 42}), synchronize()), IndexError);
  EXPECT_REFUSED(mpi::send(x, next, world), IndexError, "42");
  const Array<int> good = full({2}, own);
  EXPECT_REFUSED(mpi::allreduce(own == 1 ? x : good, MPI_SUM, world), Error,
                 own == 1 ? "42" : "failed on rank 1");
  mpi::sendrecv(good, next, x, previous, world);
  EXPECT_ELEMENTS(x, previous, previous);
}

TEST_F(Messages, RefuseBadArguments) {
  Array<int> x = zeros<int>({2});
  EXPECT_REFUSED(mpi::send(x, count, world), IndexError, "no rank");
  EXPECT_REFUSED(mpi::send(x, own, world), Error, "sendrecv");
  EXPECT_REFUSED(mpi::send(x, next, world, -7), Error, "a tag");
  EXPECT_REFUSED(mpi::receive(x, 0, MPI_COMM_NULL), Error, "MPI_COMM_NULL");
  EXPECT_REFUSED(jit([&](Array<int>& y) { mpi::broadcast(y, 0, world); })(x), TraceError,
                 "outside");
}

TEST_F(Collectives, BroadcastFillsAView) {
  for (const Place place : own_places()) {
    Array<int> x = counted<int>({2, 2}, place) + 10 * own;
    mpi::broadcast(x(all(), 1), 1, world);
    EXPECT_ELEMENTS(x, 10 * own, 11, 10 * own + 2, 13);
  }
}

TEST_F(Collectives, GatherAndExchangeRows) {
  for (const int size : {0, 1, 5, 3 << 20}) {
    const Array<int> gathered = mpi::allgather(flip(arange<int>(size), 0) + own, world);
    EXPECT_EQ(gathered.shape(), (Shape{count, size}));
    EXPECT_TRUE(gathered.to_vector() ==
                listed(gathered.size(), [&](int i) { return size - 1 - i % size + i / size; }));
    const Array<int> columns = counted<int>({size, count}) + 100 * own;
    EXPECT_TRUE(
        mpi::alltoall(transpose(columns), world).to_vector() ==
        listed(columns.size(), [&](int i) { return i % size * count + own + i / size * 100; }));
  }
}

TEST_F(Collectives, AllreduceMatchesALoop) {
  const auto value = [](int rank, int i) { return (i * 7 + rank * 13) % 11 - 2; };
  const std::pair<MPI_Op, int (*)(int, int)> operations[] = {
      {MPI_SUM, [](int a, int b) { return a + b; }},
      {MPI_PROD, [](int a, int b) { return a * b; }},
      {MPI_MIN, [](int a, int b) { return std::min(a, b); }},
      {MPI_MAX, [](int a, int b) { return std::max(a, b); }},
      {MPI_LAND, [](int a, int b) { return a != 0 && b != 0 ? 1 : 0; }},
      {MPI_BXOR, [](int a, int b) { return a ^ b; }}};
  for (const auto& operation : operations) {
    for (const int size : {0, 1, 100, 100003}) {
      const Array<int> x = array(listed(size, [&](int i) { return value(own, i); }));
      const auto expected = listed(size, [&](int i) {
        int all = value(0, i);
        for (int rank = 1; rank < count; ++rank) all = operation.second(all, value(rank, i));
        return all;
      });
      EXPECT_TRUE(mpi::allreduce(x, operation.first, world).to_vector() == expected) << size;
    }
  }
}

TEST_F(Collectives, AllreduceTakesEveryElementType) {
  using Complex = std::complex<float>;
  EXPECT_EQ(float(mpi::allreduce(ones<float16>({}), MPI_SUM, world).item()), count);
  EXPECT_ELEMENTS(mpi::allreduce(full({1}, Complex(1, 2)), MPI_SUM, world),
                  Complex(count, 2 * count));
  EXPECT_ELEMENTS(mpi::allreduce(array<bool>({own == 1, false}), MPI_LOR, world), true, false);
  EXPECT_TRUE(std::isnan(mpi::allreduce(full({}, own == 1 ? NAN : 1.0F), MPI_MAX, world).item()));
  EXPECT_EQ(mpi::allreduce(ones<int>({2, 3}), MPI_SUM, MPI_COMM_SELF).shape(), (Shape{2, 3}));
}

TEST_F(Collectives, AllreduceKeepsTheOrderOfTheRanks) {
  const auto map_of = [](unsigned rank) { return Map{rank + 2, 3 * rank + 1}; };
  const auto compose = [](auto a, auto b) {
    return Affine<decltype(a.scale)>{a.scale * b.scale, b.scale * a.shift + b.shift};
  };
  // With four ranks, three and one.
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(world, own / 3, own, &part);
  Map expected{1, 0};
  for (int rank = own / 3 * 3; rank < std::min(count, own / 3 * 3 + 3); ++rank)
    expected = compose(expected, map_of(rank));
  for (const int size : {2, 50000})
    EXPECT_TRUE(all_equal(mpi::allreduce(full({size}, map_of(own)), compose, part), expected));
  MPI_Comm_free(&part);
}

TEST_F(Collectives, ThrowOnAllRanksOrOnNone) {
  Array<int> x = zeros<int>({own == 1 ? 3 : 2});
  Array<int> same = zeros<int>({count + 1});
  EXPECT_REFUSED(mpi::allgather(x, world), ShapeError, "calls differ");
  EXPECT_REFUSED(mpi::broadcast(same, own, world), ShapeError, "root");
  EXPECT_REFUSED(mpi::allreduce(same, own == 1 ? MPI_SUM : MPI_MAX, world), ShapeError,
                 "operation");
  EXPECT_REFUSED(mpi::allreduce(same, MPI_MAXLOC, world), Unsupported, "pass a function");
  EXPECT_REFUSED(mpi::allreduce(same == 0, MPI_SUM, world), Unsupported, "MPI_LOR");
  EXPECT_REFUSED(mpi::alltoall(same, world), ShapeError, "Reshape");
  EXPECT_THROW(
      static_cast<void>(mpi::allgather(take(same, array<int>({own == 1 ? 99 : 0})), world)), Error);
  EXPECT_EQ(mpi::allreduce(ones<int>({}), MPI_SUM, world).item(), count);
}

TEST_F(Collectives, LeaveNoRankWaitingWhenOneFails) {
  Array<int> x = ones<int>({2, 1 << 16});
  const auto failures = [&](const auto& spoil) {
    int failed = 0;
    for (int call = 0; call < 2; ++call) {
      try {
        [[maybe_unused]] const auto spoiled = own == 1 ? spoil() : nullptr;
        if (call == 0) mpi::broadcast(transpose(x), 0, world);
        else x = mpi::allreduce(x, MPI_MAX, world);
        synchronize();
      } catch (const Error&) {
        ++failed;
      }
    }
    return failed;
  };
  EXPECT_EQ(failures([] { return std::make_unique<MemoryLimit>(0); }), 2);
  const int faults = failures([] { return queue_a_fault(), nullptr; });
  EXPECT_TRUE(own != 1 || faults == (default_device().is_cpu() ? 0 : 2));
  EXPECT_TRUE(all_equal(mpi::allreduce(x, MPI_SUM, world), count));
}

/// Arrays of more elements than an int counts, whose rows are constant.
class Large : public Ranks {
 protected:
  static constexpr std::int64_t rows = (1 << 15) + 3;

  static bool holds_pattern_times(const View<const std::uint8_t>& x, int factor) {
    const auto expected =
        listed(rows, [&](int i) { return static_cast<std::uint8_t>(i % 251 * factor); });
    return eval(min(x, {1})).to_vector() == expected && eval(max(x, {1})).to_vector() == expected;
  }

  const Array<std::uint8_t> marks = cast<std::uint8_t>(arange<int>(rows) % 251);
  const View<const std::uint8_t> pattern = broadcast_to(marks(all(), newaxis), {rows, 1 << 16});
};

TEST_F(Large, AreSent) {
  Array<std::uint8_t> x = zeros_like(pattern);
  mpi::sendrecv(pattern, next, x, previous, world);
  EXPECT_TRUE(holds_pattern_times(x, 1));
  if (own != 1) x = 0;
  mpi::broadcast(x, 1, world);
  EXPECT_TRUE(holds_pattern_times(x, 1));
}

TEST_F(Large, AreGhosts) {
  const int wraps = 0;
  MPI_Comm line = MPI_COMM_NULL;
  MPI_Cart_create(world, 1, &count, &wraps, 0, &line);
  Array<std::uint8_t> x = zeros<std::uint8_t>({3, rows, pattern.shape(1)});
  x(1) = pattern;
  mpi::exchange_halos(x, {1}, line);
  EXPECT_TRUE(holds_pattern_times(x(own == 0 ? 2 : 0), 1));
  MPI_Comm_free(&line);
}

TEST_F(Large, AreReduced) {
  EXPECT_TRUE(holds_pattern_times(mpi::allreduce(pattern, MPI_SUM, world), count));
}

}  // namespace
}  // namespace test
