// The steps, each with its result in plain arithmetic.
#include "mixed_program.hpp"

namespace test {
namespace {

constexpr auto at = operand_at;
constexpr auto flipped_at = [](int i, int j) { return at(j, i); };

/// f(0) + ... + f(count - 1).
double total(int count, const std::function<double(int)>& f) {
  double sum = 0;
  for (int k = 0; k < count; ++k) sum += f(k);
  return sum;
}

std::vector<Step> formulas() {
  return {
      {"fill", [](Arrays& s) { s.target = 0; }, [](int, int) { return 0; }},
      {"formula", [](Arrays& s) { s.target = s.pinned + 2 * transpose(s.unified); },
       [](int i, int j) { return at(i, j) + 2 * at(j, i); }},
      {"overlap", [](Arrays& s) { s.target += transpose(s.target); },
       [](int i, int j) { return at(i, j) + at(j, i); }},
      {"reduction", [](Arrays& s) { s.target = s.a - sum(s.a, 0); },
       [](int i, int j) { return at(i, j) - total(edge, [=](int k) { return at(k, j); }); }},
      {"scan", [](Arrays& s) { s.target = cumsum(s.a, 1); },
       [](int i, int j) { return total(j + 1, [=](int k) { return at(i, k); }); }},
      {"sort", [](Arrays& s) { s.target = sort(-s.a); },
       [](int i, int j) { return -at(i, edge - 1 - j); }},
      {"scatter", [](Arrays& s) { scatter_add(s.target, edge - 1 - arange<int>(edge), s.a, 0); },
       [](int i, int j) { return at(i, j) + at(edge - 1 - i, j); }},
      {"mask", [](Arrays& s) { s.target = s.a + sum(extract(s.a < 3, s.a)); },
       [](int i, int j) { return at(i, j) + 3; }},
      {"draws",
       [](Arrays& s) {
         s.target = floor(weft::random::Generator(1).uniform<double>({edge, edge}));
       },
       [](int, int) { return 0; }},
      {"kernel",
       [](Arrays& s) {
         kernel([](Item it, Ref<const double> x, Ref<double> y) {
           y(it.index(0), it.index(1)) = x(it.index(1), it.index(0));
         }).launch({edge, edge}, s.a, s.target);
       },
       flipped_at}};
}

std::vector<Step> transfers() {
  return {{"upload", [](Arrays& s) { s.target = transpose(s.host); }, flipped_at},
          {"download", [](Arrays& s) { s.target = Array<double>(transpose(s.a)).to(cpu()) + 0; },
           flipped_at},
          {"transfers of several chunks",
           [](Arrays& s) {
             const Array<double> many = broadcast_to(transpose(s.host), {5000, edge, edge});
             s.target = many.to(default_device()).to(cpu())(-1);
           },
           flipped_at},
          {"from a peer", [](Arrays& s) { s.target = transpose(s.afar) + 0; }, flipped_at},
          {"to a peer", [](Arrays& s) { s.target = transpose(s.a).to(other_device())(all()); },
           flipped_at},
          {"wrapped memory",
           [](Arrays& s) {
             // It is overwritten as soon as the statement ends, however that ends.
             Array<double> own = s.pinned;
             const std::shared_ptr<double> lent(own.data(),
                                                [](double* first) { *first = scribble; });
             s.target = transpose(wrap(lent.get(), {edge, edge}, own.place()));
           },
           flipped_at},
          {"streams",
           [](Arrays& s) {
             Event start, end;
             start.record(s.side);
             const Array<double> first = on(s.side, [&] { return eval(s.a + 1); });
             end.record(s.side);
             const Stream passing;
             passing.wait(end);
             const Array<double> second = on(passing, [&] { return eval(first + 1); });
             EXPECT_GE(seconds_between(start, end), 0);
             s.target = second + 1;
           },
           [](int i, int j) { return at(i, j) + 3; }},
          {"profile",
           [](Arrays& s) {
             const Profile profile;
             const Array<double> back = transpose(s.a).to(cpu());
             static_cast<void>(profile.rows());
             s.target = back;
           },
           flipped_at},
          {"growth",
           [](Arrays& s) {
             Array<double> grown = s.a;
             grown.resize({edge * edge, edge});
             reclaim();
             s.target = grown(range(1, edge + 1));
           },
           [](int i, int j) { return i + 1 < edge ? at(i + 1, j) : 0; }}};
}

std::vector<Step> libraries() {
  const auto there_and_back = [](const char* who) {
    return [who](Arrays& s) {
      const ScopedSetting choice("WEFT_FFT", who);
      s.target = fft::irfft(2 * fft::rfft(s.a), edge);
    };
  };
  const auto twice = [](int i, int j) { return 2 * at(i, j); };
  return {
      {"library's FFT", there_and_back("vendor"), twice},
      {"own FFT", there_and_back("own"), twice},
      {"product",
       [](Arrays& s) {
         const ScopedSetting choice("WEFT_MATMUL", "vendor");
         s.target = matmul(s.a, s.a);
       },
       [](int i, int j) { return total(edge, [=](int k) { return at(i, k) * at(k, j); }); }},
      {"solve", [](Arrays& s) { s.target = linalg::solve(0.5 * eye<double>(edge), s.a); }, twice},
      {"sparse",
       [](Arrays& s) { s.target = matmul(sparse::Csr<double>(2 * eye<double>(edge)), s.a); },
       twice}};
}

std::vector<Step> traces() {
  const auto straight = jit([](Array<double>& x, const Array<double>& a) {
    x += a;
    x -= max(x);
    x = fft::irfft(fft::rfft(x), edge);
  });
  const auto looping = jit([](Array<double>& x) {
    x += 1;
    repeat_n(
        3, [](auto& y) { y = transpose(y) + min(y); }, x);
    while_loop([](auto& y) { return min(y) < 20; }, [](auto& y) { y += min(y); }, x);
    cond(
        max(x) > 0,
        [](auto& y) {
          y -= min(take(y, array({0, 1}), 0));
        },
        [](auto& y) { y = 0; }, x);
  });
  const auto lowered = [](int i, int j) { return 2 * (at(i, j) - at(edge - 1, edge - 1)); };
  const auto loop = [=](Arrays& s) { looping(s.target); };
  const auto call = [=](Arrays& s) { straight(s.target, s.a); };
  return {
      {"a function is traced", call, lowered},
      {"it is recorded as a replay", call, lowered},
      {"the replay changes", [=](Arrays& s) { straight(s.target, Array<double>(s.a)); }, lowered},
      {"loops and a branch", loop, flipped_at},
      {"the same again", loop, flipped_at},
      {"gradient",
       [](Arrays& s) { s.target = grad([](const auto& x) { return sum(x * x); })(s.a); },
       [](int i, int j) { return 2 * at(i, j); }}};
}

}  // namespace

std::vector<Step> mixed_program() {
  std::vector<Step> steps;
  for (const auto& part : {formulas(), transfers(), libraries(), traces()})
    steps.insert(steps.end(), part.begin(), part.end());
  return steps;
}

}  // namespace test
