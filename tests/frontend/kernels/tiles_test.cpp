// Tiles in kernels: copies, and products on tensor cores. The numbers are small integers, so every
// sum is exact in any order.
#include <random>

#include "classic_kernels.hpp"
#include "support.hpp"

namespace test {
namespace {

template <class T>
Array<T> small_integers(const Shape& shape, unsigned seed) {
  std::mt19937 engine(seed);
  const auto draw = [&](std::int64_t) { return static_cast<float>(engine() % 7) - 3; };
  const Array<float> flat = array<float>(listed(detail::count_of(shape), draw));
  return reshape(cast<T>(flat), shape);
}

/// A plain loop.
template <class A, class B>
std::vector<float> product_on_host(const A& a, const B& b) {
  const std::int64_t inner = a.shape()[1], columns = b.shape()[1];
  const std::vector<float> x = eval(cast<float>(a)).to_vector(),
                           y = eval(cast<float>(b)).to_vector();
  return listed(a.shape()[0] * columns, [&](std::int64_t i) {
    float sum = 0;
    for (std::int64_t k = 0; k < inner; ++k)
      sum += x[i / columns * inner + k] * y[k * columns + i % columns];
    return sum;
  });
}

TEST(Tiles, TheExampleMultipliesAnyShapeAndView) {
  const auto product = kernel(classic::tensor_matmul);
  std::mt19937 engine(3);
  for (int trial = 0; trial < 6; ++trial) {
    // Odd trials have rows that begin on no vector's boundary.
    const std::int64_t odd = trial % 2, rows = 100 + engine() % 60;
    const std::int64_t inner = 8 * (engine() % 14) + odd, columns = 8 * (10 + engine() % 10) + odd;
    const Array<float16> whole = small_integers<float16>({rows, inner + 8}, trial);
    const auto a = whole(all(), range(odd, odd + inner));
    const Array<float16> b = small_integers<float16>({inner, columns}, trial + 10);
    Array<float16> c = full({rows, columns}, float16(99));
    product.launch({(rows + 127) / 128, columns}, {1, 128}, a, b, c);
    EXPECT_EQ(eval(cast<float>(c)).to_vector(), product_on_host(a, b)) << "trial " << trial;
  }
}

/// Each subgroup adds a * b to `c`'s rows, from arguments or from local memory whose rows have
/// `padding` more elements. The arguments are transposed where `turns` has a bit.
template <class T>
auto staged_product(int depth, int turns, std::optional<int> padding) {
  return kernel([=](GroupItem it, Ref<const T> a, Ref<const T> b, Ref<float> c) {
    const auto staged = [&](const Ref<const T>& from, Shape shape, bool is_turned) {
      if (is_turned) shape = {shape[1], shape[0]};
      const Ref<T> local = it.local<T>({shape[0], shape[1] + padding.value_or(0)});
      if (padding) it.copy(local.tile(shape, 0, 0), from.tile(shape, 0, 0));
      const MatrixTile<const T> tile = (padding ? Ref<const T>(local) : from).tile(shape, 0, 0);
      return is_turned ? tile.transposed() : tile;
    };
    const auto left = staged(a, {32, depth}, (turns & 1) != 0);
    const auto right = staged(b, {depth, 16}, (turns & 2) != 0);
    it.barrier();
    TileAccumulator sums = it.accumulator({32, 16});
    sums.for_each(
        [](auto row, auto column, Val<float>& x) { x = cast<float>(100 * row + column); });
    sums.add_product(left, right);
    sums.for_each(
        [](auto row, auto column, Val<float>& x) { x -= cast<float>(100 * row + column); });
    when(it.subgroup_index() == 0, [&] { sums.store(c.tile({32, 16}, 0, 0)); });
  });
}

template <class T>
void expect_staged_product(int depth, int turns, std::optional<int> padding) {
  const Array<T> a = small_integers<T>({29, depth - 3}, 1),
                 b = small_integers<T>({depth - 3, 16}, 2);
  const Array<T> left = (turns & 1) != 0 ? Array<T>(transpose(a)) : a;
  const Array<T> right = (turns & 2) != 0 ? Array<T>(transpose(b)) : b;
  Array<float> c = zeros<float>({29, 16});
  staged_product<T>(depth, turns, padding).launch({64}, {64}, left, right, c);
  EXPECT_EQ(c.to_vector(), product_on_host(a, b)) << depth << ' ' << turns;
}

TEST(Tiles, FactorsMayBeTransposedPaddedOrArguments) {
  expect_staged_product<bfloat16>(48, 1, 0);
  expect_staged_product<float16>(80, 2, 8);
  expect_staged_product<float16>(16, 3, 1);
  expect_staged_product<bfloat16>(32, 0, std::nullopt);
}

TEST(Tiles, CopiesTransposeAndStopAtTheEdges) {
  const Array<double> x = counted<double>({2, 9, 12});
  Array<double> turned = zeros<double>({2, 12, 9});
  kernel([](GroupItem it, Ref<const double> in, Ref<double> out) {
    const Ref<double> stage = it.local<double>({4, 8});
    const auto batch = it.group_index(0), i = it.group_index(1), j = it.group_index(2);
    it.copy(stage.tile({4, 8}, 0, 0), in.tile({4, 8}, batch, i, j));
    it.barrier();
    it.copy(out.tile({8, 4}, batch, j, i), stage.tile({4, 8}, 0, 0).transposed());
  }).launch({2, 3, 2 * 5}, {1, 1, 5}, x, turned);
  EXPECT_EQ(turned.to_vector(), listed(x.size(), [](std::int64_t i) {
              const std::int64_t source = i / 108 * 108 + i % 9 * 12 + i % 108 / 9;
              return static_cast<double>(source);
            }));
}

TEST(Tiles, ProductsHaveGradientsAndBatches) {
  const auto product = staged_product<float16>(16, 0, 0);
  const auto multiplied = [&](const Array<float16>& a, const Array<float16>& b) {
    Array<float> c = zeros<float>({32, 16});
    product.launch({64}, {64}, a, b, c);
    return c;
  };
  const Array<float16> a = small_integers<float16>({2, 32, 16}, 1);
  const Array<float16> b = small_integers<float16>({2, 16, 16}, 2);
  const Array<float> both = vmap(multiplied)(a, b);
  EXPECT_EQ(eval(both(1)).to_vector(), product_on_host(a(1), b(1)));

  const Array<float> weights = small_integers<float>({32, 16}, 3);
  const Array<float16> first = a(0), second = b(0);
  const auto loss = [&](const Array<float16>& x) { return sum(weights * multiplied(x, second)); };
  const Array<float16> slope = grad(loss)(first);
  EXPECT_EQ(eval(cast<float>(slope)).to_vector(), product_on_host(weights, transpose(second)));
}

TEST(Tiles, MistakesAreReported) {
  const Array<float16> x = zeros<float16>({32, 32});
  Array<float> y = zeros<float>({16, 16});
  const auto run = [&](const auto& body, std::int64_t items = 64) {
    kernel([&](GroupItem it, Ref<const float16> in, Ref<float> out) {
      TileAccumulator sums = it.accumulator({16, 16});
      body(it, in, sums);
      sums.store(out.tile({16, 16}, 0, 0));
    }).launch({items}, {items}, x, y);
    synchronize();
  };
  const auto squared = [](TileAccumulator& sums, const auto& tile) {
    sums.add_product(tile, tile);
  };
  using In = const Ref<const float16>&;
  using Sums = TileAccumulator&;
  const auto of_shape = [&](const Shape& shape) {
    return [=](GroupItem, In in, Sums sums) { squared(sums, in.tile(shape, 0, 0)); };
  };
  EXPECT_REFUSED(run(of_shape({16, 16}), 32), TraceError, "not a multiple of 64");
  EXPECT_REFUSED(run(of_shape({16, 32})), TraceError, "do not give the accumulator's (16, 16)");
  EXPECT_REFUSED(run(of_shape({16})), TraceError, "two extents");
  EXPECT_REFUSED(run([](GroupItem it, In, Sums) {
                   it.accumulator({16, 8});
                 }),
                 TraceError, "multiples of 16");
  const auto of_private = [&](GroupItem it, In, Sums sums) {
    squared(sums, it.private_array<float16>({16, 16}).tile({16, 16}, 0, 0));
  };
  EXPECT_REFUSED(run(of_private), TraceError, "a private array differs");
  const auto into_private = [](GroupItem it, In, Sums sums) {
    sums.store(it.private_array<float>({16, 16}).tile({16, 16}, 0, 0));
  };
  EXPECT_REFUSED(run(into_private), TraceError, "a private array differs");
  const auto copy_by_one_subgroup = [](GroupItem it, In in, Sums) {
    const auto stage = it.local<float16>({16, 16}).tile({16, 16}, 0, 0);
    when(it.subgroup_index() == 0, [&] { it.copy(stage, in.tile({16, 16}, 0, 0)); });
  };
  EXPECT_REFUSED(run(copy_by_one_subgroup, 128), TraceError, "all must copy the same tile");
  const auto copy_for_each_subgroup = [](GroupItem it, In in, Sums) {
    const auto own = it.subgroup_index();
    it.copy(it.local<float16>({64, 16}).tile({16, 16}, own, 0), in.tile({16, 16}, own, 0));
  };
  EXPECT_REFUSED(run(copy_for_each_subgroup, 128), TraceError, "all must copy the same tile");
  const auto diverging = [&](GroupItem it, In in, Sums sums) {
    when(it.lane() < 3, [&] { squared(sums, in.tile({16, 16}, 0, 0)); });
  };
  EXPECT_REFUSED(run(diverging), TraceError, "may differ between the items");
  const auto by_lane = [&](GroupItem it, In in, Sums sums) {
    squared(sums, in.tile({16, 16}, it.lane() & 1, 0));
  };
  EXPECT_REFUSED(run(by_lane), IndexError, "different tiles");
  const auto negative = [&](GroupItem, In in, Sums sums) {
    squared(sums, in.tile({16, 16}, -1, 0));
  };
  EXPECT_REFUSED(run(negative), IndexError, "a negative index");
  const auto past_local = [&](GroupItem it, In, Sums sums) {
    squared(sums, it.local<float16>({24, 16}).tile({16, 16}, 1, 0));
  };
  EXPECT_REFUSED(run(past_local), IndexError, "outside a local array");
}

TEST(Tiles, UseEachVendorsInstructions) {
  Array<float16> x = zeros<float16>({128, 128});
  const auto source = [&](const char* target) {
    return kernel(classic::tensor_matmul).source(target, {1, 128}, x, x, x);
  };
  using testing::HasSubstr;
  EXPECT_THAT(source("sm_80"),
              testing::AllOf(HasSubstr("mma.sync"), HasSubstr("ldmatrix"), HasSubstr("cp.async")));
  EXPECT_THAT(source("gfx942"), HasSubstr("mfma_f32_16x16x16f16"));
  EXPECT_THAT(source("gfx90a"), testing::Not(HasSubstr("mfma")));
  EXPECT_THAT(source("sm_75"), testing::Not(HasSubstr("mma.sync")));
}

}  // namespace
}  // namespace test
