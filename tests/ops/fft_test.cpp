// The typed interface of `weft::fft`, its errors, and its use from streams and threads. Values are
// compared with NumPy's in numpy/test_transforms.py.

#include <numbers>
#include <thread>

#include "ops/fft_support.hpp"

namespace test {
namespace {

using namespace std::complex_literals;
using Complex = std::complex<double>;

class Fft : public EitherPath {};
INSTANTIATE_TEST_SUITE_P(Paths, Fft, testing::Values("own", "vendor"), path_name);

TEST_P(Fft, AnInverseRealTransformSparesItsInput) {
  const Array<double> x = counted<double>({3, 4});
  const Array<Complex> bins = fft::rfft2(x);
  const std::vector<Complex> before = bins.to_vector();
  EXPECT_LT(distance(fft::irfft2(bins, {3, 4}), x), 1e-14);
  EXPECT_EQ(bins.to_vector(), before);
}

TEST_P(Fft, OddAndEvenLengthsDoNotShareAPlan) {
  for (const int n : {4, 5, 4}) {
    const Array<Complex> bins = fft::rfft(counted<double>({n}));
    EXPECT_EQ(bins.shape(), Shape{3});
    EXPECT_LT(distance(fft::irfft(bins, n), counted<double>({n})), 1e-14);
  }
}

TEST_P(Fft, BatchAxesNeedNotBeNeighbours) {
  const Array<double> x = counted<double>({2, 3, 4});
  const double root = 2 * std::sqrt(3.0);
  EXPECT_LT(distance(fft::fft(x, 1)(0, all(), 0),
                     array<Complex>({12.0 + 0i, -6.0 + root * 1i, -6.0 - root * 1i})),
            1e-14);
  EXPECT_LT(distance(fft::fftn(x, {0, 2})(0, all(), 0), array<double>({60, 92, 124})), 1e-13);
}

TEST_P(Fft, StreamsShareAPlanAndNoScratch) {
  constexpr int n = 100003;
  const Stream streams[2];
  std::vector<Array<Complex>> spectra;
  for (int turn = 0; turn < 6; ++turn) {
    const StreamScope use(streams[turn % 2]);
    spectra.push_back(fft::fft(full<Complex>({n}, turn % 2 + 1)));
  }
  for (int turn = 0; turn < 6; ++turn) {
    Array<double> expected = zeros<double>({n});
    expected(0) = n * (turn % 2 + 1);
    EXPECT_LT(distance(spectra[turn], expected), 1e-9);
  }
}

TEST_P(Fft, ThreadsShareAPlan) {
  const Array<Complex> x = array<Complex>({1, 2, 3, 4});
  const auto plan = fft::plan_fft(x);
  std::vector<std::jthread> threads(8);
  for (int number = 0; number < 8; ++number) {
    threads[number] = std::jthread([&, number] {
      const Stream own;
      const StreamScope use(number % 2 == 0 ? own : current_stream(default_device()));
      for (int turn = 0; turn < 40; ++turn)
        EXPECT_ELEMENTS(turn % 2 == 0 ? fft::fft(x) : plan(x), 10.0, -2.0 + 2i, -2.0, -2.0 - 2i);
    });
  }
}

TEST_P(Fft, EverySpellingTakesItsArguments) {
  const Array<float> x = counted<float>({2, 4, 6});
  const auto ortho = fft::Norm::ortho;
  EXPECT_EQ(fft::fft(x, 5, 0).shape(), Shape(5, 4, 6));
  EXPECT_EQ(fft::rfft(x, 1, ortho).shape(), Shape(2, 3, 6));
  EXPECT_EQ(fft::rfftn(x).shape(), Shape(2, 4, 4));
  EXPECT_EQ(fft::rfftn(x, {2, 0}).shape(), Shape(2, 4, 6));
  EXPECT_EQ(fft::rfftn(x, {3, 9}, {0, 1}).shape(), Shape(3, 5, 6));
  EXPECT_EQ(fft::irfft(x, 7, 1).shape(), Shape(2, 7, 6));
  EXPECT_LT(distance(fft::ifft(fft::fft(x, ortho), ortho), x), 1e-4);
  EXPECT_LT(distance(fft::ifft2(fft::fftn(x, {1, 2})), x), 1e-4);
  EXPECT_LT(distance(fft::ifftn(fft::fft2(fft::fft(x, 0, ortho), ortho), ortho), x), 1e-4);
  EXPECT_LT(distance(fft::irfft(fft::rfft(x, ortho), 6, ortho), x), 1e-4);
  EXPECT_LT(distance(fft::irfftn(fft::rfft2(x, ortho), {4, 6}, ortho), x), 1e-4);
  EXPECT_LT(distance(fft::irfftn(fft::rfftn(x, {2, 1}), {6, 4}, {2, 1}), x), 1e-4);
  EXPECT_LT(distance(fft::fftn(x, {}), x), 1e-30);
  EXPECT_NEAR(fft::fftn(x, fft::Norm::forward)(0, 0, 0).item().real(), 23.5, 1e-5);
  static_assert(std::is_same_v<decltype(fft::fft(cast<int>(x))), Array<Complex>>);
  static_assert(std::is_same_v<decltype(fft::rfft(cast<float16>(x))), Array<std::complex<float>>>);
  static_assert(std::is_same_v<decltype(fft::irfft(fft::rfft(x), 6)), Array<float>>);
}

TEST_P(Fft, ResultsKeepTheKindOfMemory) {
  for (const Place place : own_places()) {
    const Array<Complex> bins = fft::rfft(2 * counted<double>({4}, place));
    EXPECT_EQ(bins.place(), place);
    EXPECT_ELEMENTS(bins, 12.0, -4.0 + 4i, -4.0);
  }
}

TEST_P(Fft, TakesFieldsAndLooselyAlignedNumbers) {
  struct Cell {
    float mass;
    std::complex<float> wave;
  };
  Array<Cell> cells = zeros<Cell>({4});
  field(cells, &Cell::mass) = 9;
  field(cells, &Cell::wave) = counted<float>({4});
  fft::plan_fft(field(cells, &Cell::wave))(field(cells, &Cell::wave), field(cells, &Cell::wave));
  EXPECT_ELEMENTS(field(cells, &Cell::wave), 6.0F, -2.0F + 2if, -2.0F, -2.0F - 2if);
  EXPECT_ELEMENTS(fft::rfft(field(cells, &Cell::mass)), 36.0F, 0.0F, 0.0F);
  EXPECT_ELEMENTS(fft::rfft(counted<float>({5})(range(1, none))), 10.0F, -2.0F + 2if, -2.0F);
}

TEST_P(Fft, EmptyBatchesAreEmpty) {
  const Array<float> x = zeros<float>({0, 6});
  EXPECT_EQ(fft::rfft(x).shape(), Shape(0, 4));
  EXPECT_EQ(fft::plan_rfft(x, 1).inverse()(fft::rfft(x)).shape(), Shape(0, 6));
  EXPECT_TRUE(all_equal(fft::fft(x, 3, 0), 0.0F));
}

TEST_P(Fft, ANanStaysInItsOwnLine) {
  Array<float> x = ones<float>({3, 134});
  x(1, 7) = NAN;
  EXPECT_ELEMENTS(count_nonzero(isnan(fft::rfft(x)), 1), 0, 68, 0);
}

TEST_P(Fft, APlanRunsBothWaysAndInPlace) {
  const Array<float> x = counted<float>({5, 7});
  const fft::Plan<float, std::complex<float>> plan = fft::plan_rfft(x, {1});
  EXPECT_EQ(plan.output_shape(), Shape(5, 4));
  EXPECT_EQ(plan.inverse().input_shape(), Shape(5, 4));
  Array<std::complex<float>> bins;
  plan(x, bins);
  EXPECT_EQ(bins.to_vector(), fft::rfft(x).to_vector());
  EXPECT_LT(distance(plan.inverse()(bins), x), 1e-5);
  EXPECT_EQ(plan.inverse().inverse()(x).to_vector(), bins.to_vector());

  Array<std::complex<float>> z = x;
  const auto both = fft::plan_fft(z, fft::Norm::ortho);
  both(z, z);
  EXPECT_LT(distance(z, fft::fft2(x, fft::Norm::ortho)), 1e-4);
  const View<std::complex<float>> upturned = flip(z, 0);
  both.inverse()(z, upturned);
  EXPECT_LT(distance(flip(z, 0), x), 1e-4);
}

TEST_P(Fft, ARealTransformMayOverwriteItsOwnSamples) {
  Array<double> both = zeros<double>({3, 10});
  both(all(), range(8)) = counted<double>({3, 8});
  fft::plan_rfft(both(all(), range(8)), 1)(both(all(), range(8)), reinterpret<Complex>(both));
  EXPECT_LT(distance(reinterpret<Complex>(both), fft::rfft(counted<double>({3, 8}))), 1e-13);
}

TEST(FftErrors, SayWhatIsWrong) {
  const Array<float> x = ones<float>({2, 6});
  EXPECT_REFUSED(fft::fft(x, 2), ShapeError, "fft: ");
  EXPECT_REFUSED(fft::fft(x(0, 0)), ShapeError, "fft: ");
  EXPECT_REFUSED(fft::fftn(x, {1, -1}), ShapeError, "fftn: ");
  EXPECT_REFUSED(fft::rfftn(x, {}), ShapeError, "at least one axis");
  EXPECT_REFUSED(fft::ifft(x(all(), range(0))), ShapeError, "at least one point");
  EXPECT_REFUSED(fft::irfft(x, -1), ShapeError, "at least one point");
  EXPECT_REFUSED(fft::irfft(x, SIZE_MAX), ShapeError, "irfft");
  EXPECT_REFUSED(fft::irfftn(x, {2, 10}, {1}), ShapeError, "do not match the axes");
  EXPECT_REFUSED(fft::irfftn(x, {2, 2, 10}), ShapeError, "irfftn: ");
  EXPECT_REFUSED(fft::fftfreq(0), ShapeError, "at least one sample");
  EXPECT_REFUSED(fft::rfftfreq(4, 0.0), ShapeError, "spacing");
  const ScopedSetting choice("WEFT_FFT", "fast");
  EXPECT_REFUSED(fft::fft(x), Error, "WEFT_FFT is \"fast\"; it takes vendor or own");
}

TEST(FftErrors, APlanRefusesOtherShapesAndDevices) {
  const Array<float> x = ones<float>({2, 6});
  const auto plan = fft::plan_rfft(x, 1);
  Array<std::complex<float>> bins = ones<std::complex<float>>({2, 5});
  EXPECT_REFUSED(plan(x(0)), ShapeError, "made for the shape (2, 6), and got (6,)");
  EXPECT_REFUSED(plan(x, bins), ShapeError, "destination has (2, 5)");
  EXPECT_REFUSED(plan(x, broadcast_to(bins(0, range(4)), {2, 4})), ShapeError, "share memory");
  EXPECT_REFUSED(plan(x.to(other_device())), PlaceError, "a plan for each device");
  EXPECT_REFUSED((fft::Plan<float, std::complex<float>>()(x)), Error, "is empty");
  EXPECT_TRUE(all_equal(bins, 1.0F));
}

TEST(FftHelpers, FrequenciesAndShifts) {
  EXPECT_ELEMENTS(fft::fftfreq<float>(4, 0.5), 0, 0.5, -1, -0.5);
  EXPECT_ELEMENTS(fft::rfftfreq(4, cpu()), 0, 0.25, 0.5);
  EXPECT_ELEMENTS(fft::fftshift(counted<int>({2, 3})), 5, 3, 4, 2, 0, 1);
  EXPECT_ELEMENTS(fft::fftshift(counted<int>({2, 3}), 1), 2, 0, 1, 5, 3, 4);
  EXPECT_ELEMENTS(fft::ifftshift(counted<int>({2, 3}), {0, -1}), 4, 5, 3, 1, 2, 0);
}

TEST(FftOwnKernel, ANewLengthOrDirectionCompilesNothing) {
  const ScopedSetting choice("WEFT_FFT", "own");
  const Array<float> field = ones<float>({3, 40000});
  static_cast<void>(fft::rfft(field(0, range(2))));
  const auto sweep = [&] {
    for (const int n : {1, 3, 64, 77, 134, 1009, 4096, 9973, 40000})
      static_cast<void>(fft::irfft(fft::ifft(fft::fft(fft::rfft(field(all(), range(n))), 0)), n));
  };
  EXPECT_EQ(added(&Counters::compiles, sweep), 0);
}

using Waves = Array<std::complex<float>>;

/// Delays each row by one sample, through its spectrum.
Array<float> delayed(const Array<float>& x) {
  const std::int64_t n = x.shape(-1);
  const Expr<float> phases = -2 * std::numbers::pi_v<float> * fft::rfftfreq<float>(n);
  return fft::irfft(fft::rfft(x) * exp(make_complex(0.0F, phases)), n);
}

TEST(FftFusion, ANanStaysInItsOwnLine) {
  Array<float> x = sin(counted<float>({5, 128}));
  x(2, 7) = NAN;
  const Array<float> y = jit(delayed)(x);
  EXPECT_ELEMENTS(count_nonzero(isnan(y), 1), 0, 0, 128, 0, 0);
  EXPECT_LT(distance(y(3), eval(roll(x(3), 1))), 1e-5);
}

TEST(FftFusion, KeepsDerivativesAndBatches) {
  const Array<float> x = sin(counted<float>({3, 128})), weights = cos(counted<float>({3, 128}));
  const auto loss = [&](const Array<float>& u) { return sum(delayed(u) * weights); };
  EXPECT_LT(distance(grad(loss)(x), eval(roll(weights, -1, 1))), 1e-5);
  EXPECT_LT(distance(vmap(delayed)(x), eval(roll(x, 1, 1))), 1e-5);
}

TEST(FftFusion, ScalarsAndConversionsTakeNoLaunch) {
  const ScopedSetting choice("WEFT_FFT", "own");
  const auto power = jit([](const Array<std::int16_t>& samples, Expr<float> gain) {
    return eval(square(abs(fft::rfft(gain * cast<float>(samples)))));
  });
  for (const float gain : {2.0F, 3.0F}) {
    const Array<std::int16_t> samples = ones<std::int16_t>({4, 128});
    Array<float> result;
    EXPECT_EQ(added(&Counters::launches, [&] { result = power(samples, gain); }), 1);
    EXPECT_FLOAT_EQ(result(3, 0).item(), 128 * 128 * gain * gain);
    EXPECT_LT(result(3, 1).item(), 1e-6);
  }
}

TEST(FftFusion, ALoopUpdatesItsStateInPlace) {
  const ScopedSetting choice("WEFT_FFT", "own");
  const auto run = [](Waves& x, const Waves& gains) {
    repeat_n(
        3, [&](Waves& y) { y = fft::ifft(fft::fft(y) * gains); }, x);
  };
  Waves x = cast<std::complex<float>>(counted<float>({3, 64}));
  const Waves gains = full<std::complex<float>>({64}, 2);
  EXPECT_THAT(explain(run, x, gains), testing::Not(testing::HasSubstr("copy")));
  jit(run)(x, gains);
  EXPECT_LT(distance(x, eval(8 * counted<float>({3, 64}))), 1e-3);
}

TEST(FftFusion, ABadIndexInAProducerIsReported) {
  const auto spectra = jit(
      [](const Array<float>& x, const Array<int>& rows) { return fft::rfft(take(x, rows, 0)); });
  const Array<float> x = counted<float>({2, 128});
  EXPECT_EQ(spectra(x, array<int>({1, 0}))(1, 0).item().real(), 127 * 64);
  EXPECT_REFUSED(spectra(x, array<int>({1, 77})).to_vector(), IndexError, "77");
}

TEST(Dct, CosineAndSineTransformsTakeATypeBeforeTheAxis) {
  const Array<int> x = array({{1, 2}, {5, 3}});
  const double root = std::numbers::sqrt2;
  const Array<double> rows = fft::dct(x);
  EXPECT_LT(distance(rows, array({{6.0, -root}, {16.0, 2 * root}})), 1e-14);
  EXPECT_LT(distance(fft::idct(rows, 2, -1), x), 1e-14);
  EXPECT_LT(distance(fft::dct(x, 1, 0), array({{6, 5}, {-4, -1}})), 1e-14);
  EXPECT_LT(distance(fft::dst(x, 1, 1, 0), array({{2, 4}})), 1e-14);
  EXPECT_LT(distance(fft::dctn(x, fft::Norm::ortho), array({{5.5, 0.5}, {-2.5, -1.5}})), 1e-14);
  EXPECT_EQ(fft::idstn(ones<float>({0, 2}), 4, {3}, {1}).shape(), Shape(0, 3));
  EXPECT_LT(distance(fft::hfft(fft::ihfft(x, 0), 2, 0), x), 1e-14);

  EXPECT_REFUSED(fft::dct(x, 0), Error, "dct: the type must be 1, 2, 3 or 4");
  EXPECT_REFUSED(fft::idct(ones({1}), 1), ShapeError, "at least two points");
  EXPECT_REFUSED(fft::dstn(x, 2, {0, 0}), ShapeError, "dstn");
}

TEST(Ragged, AllRowsAndLayersTakeOneLaunch) {
  const fft::Ragged<float> rings({20, 7, 1, 778, 20});
  EXPECT_EQ(rings.rows(), 5);
  EXPECT_THAT(rings.sample_offsets(), testing::ElementsAre(0, 20, 27, 28, 806, 826));
  EXPECT_THAT(rings.bin_offsets(), testing::ElementsAre(0, 11, 15, 16, 406, 417));
  const Array<float> grid = sin(counted<float>({2, 3, rings.samples()}));
  Array<std::complex<float>> spectra;
  Array<float> back = empty_like(grid);
  EXPECT_EQ(added(&Counters::launches, [&] { spectra = rings.rfft(grid); }), 1);
  EXPECT_EQ(added(&Counters::launches, [&] { rings.irfft(spectra, back); }), 1);
  EXPECT_EQ(spectra.shape(), Shape(2, 3, rings.bins()));
  EXPECT_LT(distance(back, grid), 1e-5);
  EXPECT_LT(distance(spectra(ellipsis, range(11, 15)), fft::rfft(grid(ellipsis, range(20, 27)))),
            1e-5);

  Array<std::complex<float>> waves = rings.fft(grid);
  rings.ifft(waves, waves);
  EXPECT_LT(distance(waves, grid), 1e-5);
  EXPECT_LT(distance(rings.rfft(grid.to(other_device())).to(default_device()), spectra), 1e-3);
}

TEST(Ragged, RefusesWhatDoesNotFit) {
  const fft::Ragged<double> rings(std::vector<std::size_t>{4, 5});
  EXPECT_REFUSED(rings.rfft(ones({9, 2})), ShapeError, "9 samples in all");
  EXPECT_REFUSED(rings.rfft(ones({})), ShapeError, "9 samples in all");
  EXPECT_REFUSED(rings.irfft(ones({9})), ShapeError, "6 bins in all");
  EXPECT_REFUSED(fft::Ragged<float>({4, 0}), ShapeError, "row 1 has 0");
  EXPECT_REFUSED(fft::Ragged<float>({4, SIZE_MAX}), ShapeError, "fft::Ragged");
  EXPECT_EQ(fft::Ragged<float>({20}).bins(), 11);
  const short lengths[] = {1, 2, 3, 4};
  EXPECT_EQ(fft::Ragged<float>(lengths).samples(), 10);
  EXPECT_EQ(fft::Ragged<double>(std::vector<int>()).rfft(ones({3, 0})).shape(), Shape(3, 0));
}

}  // namespace
}  // namespace test
