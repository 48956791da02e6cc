// Trees in .npz archives. tests/system/test_checkpoints.py checks their layout against NumPy.
#include <bitset>
#include <chrono>
#include <deque>
#include <filesystem>
#include <list>
#include <map>
#include <random>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "support.hpp"
#include "support/file.hpp"
#include "toolchain/process.hpp"
#include "trace_support.hpp"
#include "weft/readout.hpp"

namespace test {
namespace {

class Account {
 public:
  Account(int number, Array<float> sums) : number_(number), sums_(std::move(sums)) {}
  int number() const { return number_; }
  const Array<float>& sums() const { return sums_; }

 private:
  int number_;
  Array<float> sums_;
};

}  // namespace
}  // namespace test

template <>
struct weft::Tree<test::Account> {
  static constexpr std::array names{"number", "sums"};
  static auto parts(const test::Account& a) { return std::tuple(a.number(), a.sums()(all())); }
  static test::Account build(int number, Array<float> sums) { return {number, std::move(sums)}; }
};

namespace test {
namespace {

using ::testing::ElementsAre;

class Checkpoint : public testing::Test {
 protected:
  template <class T>
  T again(const T& tree) const {
    save(path, tree);
    return load_tree<T>(path);
  }
  std::vector<std::string> names() const { return detail::open_entries(path)->names(); }

  detail::TemporaryFolder folder;
  std::string path = folder.path() + "/state.npz";
};

enum class Phase : std::int8_t { solid = -3, liquid = 5 };

/// It has padding after `kind` and after `charge`.
struct Grain {
  std::int8_t kind;
  std::array<double, 2> position;
  std::int16_t charge;

  bool operator==(const Grain&) const = default;
};

struct Twig {
  Array<std::uint16_t> counts;
  std::optional<Array<float>> weights;
  std::string label;
};
struct Bough {
  std::vector<std::optional<Twig>> twigs;
  std::map<std::string, std::vector<Twig>> named;
  std::unordered_map<int, Array<std::complex<float>>> numbered;
  Array<Grain> grains;
  std::vector<Grain> host_grains;
  sparse::Csr<double> matrix;
  random::Generator generator;
  std::tuple<Phase, bool, std::uint64_t, double> numbers;
};

/// Makes random trees, whose numbers have any bits, NaNs included.
class Forester {
 public:
  explicit Forester(unsigned seed) : engine_(seed) {}

  Bough bough() {
    Bough made{.twigs = {},
               .named = {},
               .numbered = {},
               .grains = {},
               .host_grains = {},
               .matrix = matrix(),
               .generator = random::Generator(random::State{engine_(), engine_(), engine_()}),
               .numbers = {any<Phase>(), below(2) == 0, any<std::uint64_t>(), any<double>()}};
    for (int n = below(4); n > 0; --n)
      made.twigs.push_back(below(3) == 0 ? std::nullopt : std::optional(twig()));
    for (int n = below(4); n > 0; --n) {
      std::vector<Twig>& twigs = made.named[word()];
      for (int m = below(3); m > 0; --m) twigs.push_back(twig());
    }
    for (int n = below(4); n > 0; --n) made.numbered[any<int>()] = values<std::complex<float>>();
    for (int n = below(4); n > 0; --n)
      made.host_grains.push_back({any<std::int8_t>(), {1.5 * n, -0.25}, any<std::int16_t>()});
    made.grains = array(made.host_grains);
    return made;
  }

 private:
  int below(int bound) { return static_cast<int>(engine_() % bound); }
  template <class T>
  T any() {
    std::array<std::uint8_t, sizeof(T)> bytes{};
    for (std::uint8_t& byte : bytes) byte = below(4) == 0 ? 255 : below(256);
    return std::bit_cast<T>(bytes);
  }
  template <class T>
  Array<T> values() {
    Shape shape;
    for (int rank = below(4); rank > 0; --rank) shape.push_back(below(5));
    return array(listed(detail::count_of(shape), [&](int) { return any<T>(); }), shape);
  }
  /// Of the pieces that names and NumPy's strings treat specially.
  std::string word() {
    const std::string pieces[] = {"a", "/",    ".", "%",      "2F",  "\\",
                                  "é", "\xff", {0}, ".empty", ".npy"};
    std::string made;
    for (int n = below(4); n > 0; --n) made += pieces[below(std::size(pieces))];
    return made;
  }
  Twig twig() {
    return {values<std::uint16_t>(), below(2) == 0 ? std::nullopt : std::optional(values<float>()),
            word()};
  }
  sparse::Csr<double> matrix() {
    if (below(4) == 0) return {};
    const auto dense = listed(12, [&](int) { return below(3) - 1.0; });
    return sparse::Csr<double>(array(dense, {3, 4}));
  }

  std::mt19937_64 engine_;
};

/// Spells out every member by hand, so that the comparison shares no code with the files.
class Dump {
 public:
  explicit Dump(const Bough& bough) {
    for (const auto& twig : bough.twigs) twig ? add(*twig) : add_text("none");
    for (const auto& [key, twigs] : bough.named) {
      add_text(key);
      for (const Twig& twig : twigs) add(twig);
    }
    for (const auto& [key, values] : std::map(bough.numbered.begin(), bough.numbered.end())) {
      add_bytes(key);
      add(values);
    }
    if (bough.matrix.shape().rank() > 0) {
      add_text(to_string(bough.matrix.shape()));
      add<int>(bough.matrix.indptr());
      add<int>(bough.matrix.indices());
      add<double>(bough.matrix.data());
    }
    add_bytes(bough.generator.state());
    std::apply([&](auto... number) { (add_bytes(number), ...); }, bough.numbers);
  }

  std::vector<std::string> lines;

 private:
  void add_text(const std::string& text) { lines.push_back(text); }
  template <class T>
  void add_bytes(const T& value) {
    lines.emplace_back(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <class T>
  void add(const Array<T>& values) {
    add_text(to_string(values.shape()));
    for (const T& value : values.to_vector()) add_bytes(value);
  }
  void add(const Twig& twig) {
    add(twig.counts);
    twig.weights ? add(*twig.weights) : add_text("none");
    add_text(twig.label);
  }
};

TEST_F(Checkpoint, RandomTreesKeepEveryBit) {
  const unsigned first = 1000 * from_environment("WEFT_TEST_SEED", 0);
  for (unsigned seed = first; seed < first + 30; ++seed) {
    SCOPED_TRACE(seed);
    const Bough tree = Forester(seed).bough();
    const Bough loaded = again(tree);
    EXPECT_EQ(Dump(loaded).lines, Dump(tree).lines);
    EXPECT_EQ(loaded.host_grains, tree.host_grains);
    EXPECT_EQ(loaded.grains.to_vector(), tree.host_grains);
  }
}

TEST_F(Checkpoint, MembersAreMatchedByName) {
  struct Before {
    Array<float> u, v;
    int step;
  };
  struct After {
    std::int64_t step;
    Array<double> v;
    FixedArray<float> u;
    std::optional<Array<float>> added;
  };
  save(path, Before{array({1.0F}), array({2.0F, 3.0F}), 7});
  EXPECT_THAT(names(), ElementsAre("u", "v", "step"));
  const auto after = load_tree<After>(path);
  EXPECT_ELEMENTS(after.u, 1);
  EXPECT_ELEMENTS(after.v, 2, 3);
  EXPECT_EQ(after.step, 7);
  EXPECT_FALSE(after.added);
}

TEST_F(Checkpoint, WhatDoesNotFitIsNamed) {
  struct Saved {
    Array<double> u;
    std::vector<Array<float>> tracers;
    double dt;
  };
  struct Fewer {
    Array<double> u;
    double dt;
  };
  struct More {
    Array<double> u;
    std::vector<Array<float>> tracers, dyes;
    double dt;
  };
  struct Narrower {
    Array<double> u;
    std::vector<Array<float>> tracers;
    float dt;
  };
  struct Reshaped {
    double u;
    std::vector<Array<float>> tracers;
    double dt;
  };
  save(path, Saved{array({1.0, 2.0}), {array({3.0F})}, 0.1});
  EXPECT_REFUSED(load_tree<Fewer>(path), IoError, "no member for its entry \"tracers/0\"");
  EXPECT_REFUSED(load_tree<More>(path), IoError, "dyes");
  EXPECT_REFUSED(load_tree<Narrower>(path), IoError, "\"dt\"");
  EXPECT_REFUSED(load_tree<Reshaped>(path), IoError, "shape (2,), and is read as one number");

  save(path, std::map<int, int>{{0, 1}, {2, 1}, {300, 1}});
  EXPECT_REFUSED(load_tree<std::vector<Array<int>>>(path), IoError, "\"2\", nor for 1 more");
  EXPECT_REFUSED((load_tree<std::map<std::int8_t, int>>(path)), IoError,
                 "keys are of the type int8");
  save(path, std::map<std::string, int>{{"01", 1}, {"1", 2}});
  EXPECT_REFUSED((load_tree<std::map<int, int>>(path)), IoError, "repeats a key");
  save(path, std::vector{4, 4, 5});
  EXPECT_REFUSED(load_tree<std::set<int>>(path), IoError, "repeats a key");
  EXPECT_REFUSED((load_tree<std::array<int, 2>>(path)), IoError, "as a list of 2");
  EXPECT_REFUSED(load_tree<std::string>(path), IoError, "int32, and is read as a string");
}

TEST_F(Checkpoint, HoldsTheStandardLibrarysValues) {
  using Maybe = std::optional<std::optional<int>>;
  std::mt19937 engine(3);
  std::normal_distribution<double> normal;
  normal(engine);
  const std::tuple tree{std::vector{true, false, true},
                        std::deque{Phase::solid, Phase::liquid},
                        std::list<std::string>{"", "two"},
                        std::set<std::string>{"x", "y"},
                        std::multimap<int, char>{{1, 'b'}, {1, 'a'}},
                        std::map<std::pair<int, double>, Shape>{{{1, 0.5}, {2, 3}}, {{2, 0}, {}}},
                        std::map<Phase, std::tuple<>>{{Phase::solid, {}}},
                        std::vector<std::array<float, 2>>{{1, 2}, {3, 4}},
                        std::array<Maybe, 3>{std::nullopt, Maybe(std::in_place), 5},
                        std::chrono::milliseconds(12),
                        std::chrono::system_clock::now(),
                        std::filesystem::path("out/run 1"),
                        std::bitset<70>(5) << 66,
                        std::vector<std::variant<std::monostate, int, std::string>>{{}, 3, "a"},
                        Place(default_device(), Memory::pinned),
                        engine,
                        normal};
  EXPECT_TRUE(again(tree) == tree);
}

TEST_F(Checkpoint, AHashTableKeepsItsOrder) {
  std::mt19937 engine(1);
  const auto order = [](const auto& table) { return std::vector(table.begin(), table.end()); };
  for (const int reserved : {0, 0, 0, 2, 50, 5000}) {
    std::tuple<std::unordered_map<std::string, int>, std::unordered_set<int>,
               std::unordered_multimap<int, int>>
        tables;
    const auto grow = [](auto& all, std::mt19937 keys) {
      for (int n = static_cast<int>(keys() % 40); n >= 0; --n) {
        std::get<0>(all)[std::to_string(keys())] = n;
        std::get<1>(all).insert(static_cast<int>(keys()));
        std::get<2>(all).emplace(keys() % 30, n);
      }
    };
    if (reserved > 0) std::apply([&](auto&... table) { (table.reserve(reserved), ...); }, tables);
    grow(tables, std::mt19937(engine()));
    auto loaded = again(tables);
    if (reserved == 0) {
      grow(tables, engine);
      grow(loaded, engine);
    }
    EXPECT_EQ(order(std::get<0>(loaded)), order(std::get<0>(tables)));
    EXPECT_EQ(order(std::get<1>(loaded)), order(std::get<1>(tables)));
    EXPECT_EQ(order(std::get<2>(loaded)), order(std::get<2>(tables)));
  }
}

namespace own {
using weft::save;
int save(const std::filesystem::path& /*path*/, const Twig& /*twig*/) { return 1; }
int save(std::string_view /*path*/, std::span<const double> /*values*/) { return 2; }
}  // namespace own

TEST_F(Checkpoint, AProgramsOwnSaveIsPreferred) {
  EXPECT_EQ(own::save(path, Twig{}), 1);
  EXPECT_EQ(own::save(path, std::vector{1.0}), 2);
  own::save(path, std::vector{3});
  EXPECT_THAT(load_tree<std::vector<int>>(path), ElementsAre(3));
}

TEST_F(Checkpoint, HoldsClassesViewsAndFormulas) {
  struct Classes {
    Grid grid;
    Account account;
    Readout<int> count;
    Tracked<double> time;
  };
  const Classes loaded = again(Classes{Grid(counted<double>({2, 3}), 0.5),
                                       Account(9, array({4.0F})), Array<int>(full({}, 6)), 2.5});
  EXPECT_THAT(names(),
              ElementsAre("grid/0", "grid/1", "account/number", "account/sums", "count", "time"));
  EXPECT_EQ(loaded.grid.columns(), 3);
  EXPECT_EQ(loaded.grid.spacing(), 0.5);
  EXPECT_EQ(loaded.account.number(), 9);
  EXPECT_ELEMENTS(loaded.account.sums(), 4);
  EXPECT_EQ(loaded.count.item(), 6);
  EXPECT_EQ(loaded.time.item(), 2.5);

  const Array<int> a = counted<int>({2, 2});
  save(path, std::tuple(transpose(a), a + 1));
  const auto [turned, raised] = load_tree<std::array<Array<int>, 2>>(path);
  EXPECT_ELEMENTS(turned, 0, 2, 1, 3);
  EXPECT_ELEMENTS(raised, 1, 2, 3, 4);
}

TEST_F(Checkpoint, OnlyALoneLeafFitsANpyFile) {
  const std::string npy = folder.path() + "/leaf.npy";
  save(npy, std::vector{4, 5});
  EXPECT_REFUSED(save(npy, std::tuple(1)), IoError, "End the name in .npz");
  EXPECT_TRUE(detail::read_file(npy).starts_with("\x93NUMPY"));
  EXPECT_ELEMENTS(load<int>(npy), 4, 5);
}

TEST_F(Checkpoint, LoadsIntoAnyPlace) {
  using Pair = std::pair<Array<int>, random::Generator>;
  save(path, Pair(counted<int>({3}), random::Generator(1)));
  for (const Place place : all_places()) {
    const auto [values, generator] = load_tree<Pair>(path, place);
    EXPECT_EQ(values.place(), place);
    EXPECT_EQ(generator.place(), place);
    EXPECT_ELEMENTS(values, 0, 1, 2);
  }
}

TEST_F(Checkpoint, AFailedSaveKeepsTheOldFile) {
  save(path, std::tuple(1, 2));
  const Array<int> values = counted<int>({3}), outside = array({5});
  EXPECT_THROW(save(path, std::tuple(3, values(outside))), IndexError);
  EXPECT_REFUSED(jit([&] { save(path, std::tuple(3, 4)); })(), TraceError, "saved while tracing");
  EXPECT_REFUSED(jit([&] { return load_tree<std::tuple<int, int>>(path); })(), TraceError,
                 "loaded while tracing");
  EXPECT_EQ((load_tree<std::tuple<int, int>>(path)), std::tuple(1, 2));
}

/// A captured number is compiled in until it changes, which in a restarted run is a step later.
TEST(Restart, AKernelGivesTheSameBitsBeforeAndAfterItsNumberChanges) {
  double time = 0.11;
  const auto force = kernel([&](Item it, Ref<const double> x, Ref<double> out) {
    const Val<std::int64_t> i = it.index(0);
    // A branch keeps the CPU from its vector functions.
    when(x(i) > 0, [&] {
      for (int k = 0; k < 8; ++k) {
        const Val<double> t = time + k;
        out(k, i) = x(i) * (tanh(t / 8) + cbrt(t) + exp(-t) + sin(t) + log(t));
      }
      out(8, i) = pow(x(i), Val<double>(time + 1.89));
    });
  });
  const Array<double> x = linspace<double>(1, 2, 2000);
  std::vector<std::vector<double>> results;
  for (const double now : {0.11, 0.12, 0.11}) {
    time = now;
    Array<double> out = zeros<double>({9, 2000});
    force.launch({2000}, x, out);
    results.push_back(out.to_vector());
  }
  EXPECT_TRUE(results[0] == results[2]);
  EXPECT_FALSE(results[0] == results[1]);
}

}  // namespace
}  // namespace test
