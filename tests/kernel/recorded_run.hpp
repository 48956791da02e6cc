// Records a random kernel, and launches it on parts of one vector.
#pragma once

#include <optional>
#include <weft/weft.hpp>

#include "kernel/host_run.hpp"

namespace test::random_kernel {

using namespace weft;

template <class T>
struct Pair {
  T first, second;
};

struct Arguments {
  Ref<const double> table;
  Ref<const Pair<double>> pairs;
  Ref<const int> lengths;
  Ref<double> own, rows, sums;
};

template <class It>
class Recorder {
 public:
  Recorder(const It& it, const Arguments& arguments, const Val<double>& parameter,
           random::Source source)
      : it_(it),
        in_(arguments),
        parameter_(parameter),
        draw_(source.uniform<double>()),
        values_{in_.table(i_), parameter, 0.5} {
    if constexpr (has_groups) {
      tile_.emplace(it.template local<double>({group_items}));
      (*tile_)(it.local_index(0)) = in_.pairs(i_).first;
      it.barrier();
    }
  }

  void record(const std::vector<Step>& kernel) {
    run(kernel, 0, 0);
    in_.own(i_) += values_[0] * values_[1] + values_[2];
  }

 private:
  using Int = Val<std::int64_t>;
  using Real = Val<double>;
  static constexpr bool has_groups = std::is_same_v<It, GroupItem>;

  Int at(const Index& index, const Int& counter, int extent) const {
    return (index.a * i_ + index.b * counter + index.c) % extent;
  }

  Real value(const Expression& it, const Int& counter) {
    using Kind = Expression::Kind;
    const auto place = [&](int extent) { return at(it.index, counter, extent); };
    const Real a = it.operands.empty() ? Real(0) : value(it.operands.front(), counter);
    const Real b = it.operands.size() < 2 ? Real(0) : value(it.operands.back(), counter);
    switch (it.kind) {
      case Kind::variable: return values_[it.number % variables];
      case Kind::constant: return 0.031 * it.number - 0.7;
      case Kind::parameter: return parameter_;
      case Kind::draw: return draw_;
      case Kind::gather: return in_.table(place(items));
      case Kind::field: {
        const Pair<Real> pair = in_.pairs(place(items));
        return it.number % 2 == 0 ? pair.first : pair.second;
      }
      case Kind::own: return in_.own(i_);
      case Kind::row: return in_.rows(i_, place(columns));
      case Kind::small: return small_(place(private_sizes[0]));
      case Kind::large: return large_(place(private_sizes[1]));
      case Kind::tile: return tile_.value()(place(group_items));
      case Kind::sine: return sin(a);
      case Kind::root: return where(a > 0.1, sqrt(a), a);
      case Kind::complex: {
        const std::complex<double> unit(0, 1);
        return real(exp(sin(a) + unit * b) * (a + unit * b));
      }
      case Kind::sum: return a - b;
      case Kind::product: return a * b;
      case Kind::quotient: return a / (2 + b * b);
      case Kind::larger: return maximum(a, b + 0.01);
      case Kind::choice: break;
    }
    return where(a > 0.2, b, a);
  }

  static Int length(const Int& stored, int number, int depth) {
    return depth == 0 && number % 3 == 0 ? 11 * stored + number % 5 : (stored + number) % 4;
  }

  void run(const std::vector<Step>& steps, const Int& counter, int depth) {
    for (const Step& step : steps) run_one(step, counter, depth);
  }

  void run_one(const Step& it, const Int& counter, int depth) {
    using Kind = Step::Kind;
    const auto place = [&](int extent) { return at(it.index, counter, extent); };
    const auto body = [&](const Int& k) { run(it.body, k, depth + 1); };
    const Real v = 0.6 * sin(value(it.value, counter));
    Real& variable = values_[it.number % variables];
    switch (it.kind) {
      case Kind::assign: variable = v; break;
      case Kind::accumulate: variable += 0.1 * v; break;
      case Kind::own: in_.own(i_) = v; break;
      case Kind::row: in_.rows(i_, place(columns)) = v; break;
      case Kind::small: small_(place(private_sizes[0])) = v; break;
      case Kind::large: large_(place(private_sizes[1])) = v; break;
      case Kind::deposit: atomic_add(in_.sums(place(bins)), 0.1 * v); break;
      case Kind::leave: when(v > 0.45, break_loop); break;
      case Kind::skip: when(v > 0.2, continue_loop); break;
      case Kind::branch: {
        auto first = when(v > 0.05, [&] { run(it.body, counter, depth); });
        if (!it.otherwise.empty())
          std::move(first).otherwise([&] { run(it.otherwise, counter, depth); });
        break;
      }
      case Kind::loop: loop(0, length(in_.lengths(i_), it.number, depth), body); break;
      case Kind::loop_while: {
        Int next = 0;
        loop_while([&] { return next < length(in_.lengths(i_), it.number, depth); },
                   [&] {
                     next += 1;
                     body(next - 1);
                   });
        break;
      }
      case Kind::shared_loop: loop(0, length(in_.lengths(0), it.number, depth), body); break;
      default:
        if constexpr (has_groups) run_together(it, v, variable, place(group_items + 1));
    }
  }

  void run_together(const Step& it, const Real& v, Real& variable, const Int& any_lane) {
    using Kind = Step::Kind;
    if (it.kind == Kind::fill_tile) {
      it_.barrier();
      when((it.number % 2 == 0) | (v > 0.05), [&] { tile_.value()(it_.local_index(0)) = v; });
      it_.barrier();
    } else if (it.kind != Kind::shuffle) {
      variable = it.kind == Kind::reduce ? it_.reduce(v, std::plus()) : it_.scan(v, std::plus());
    } else if (it.number % 4 < 2) {
      variable = it.number % 4 == 0 ? it_.shuffle_down(v, 2) : it_.shuffle_xor(v, 1);
    } else {
      variable = it_.shuffle(v, it.number % 4 == 2 ? Int(3) : any_lane);
    }
  }

  const It& it_;
  const Arguments& in_;
  const Int i_ = it_.index(0);
  const Real parameter_, draw_;
  std::array<Real, variables> values_;
  Ref<double> small_ = it_.template private_array<double>({private_sizes[0]});
  Ref<double> large_ = it_.template private_array<double>({private_sizes[1]});
  std::optional<Ref<double>> tile_;
};

template <class It, class... Given>
void launch_on_items(const auto& made, Given&&... given) {
  if constexpr (std::is_same_v<It, GroupItem>) made.launch({items}, {group_items}, given...);
  else made.launch({items}, given...);
}

/// The same as `HostRun::loss`.
template <class It>
Array<double> launched_loss(const std::vector<Step>& steps, const Array<double>& x,
                            const Array<int>& lengths, random::Generator generator) {
  const auto made = kernel([&](It it, Ref<const double> table, Ref<const Pair<double>> pairs,
                               Ref<const int> counts, Ref<double> own, Ref<double> rows,
                               Ref<double> sums, Val<double> parameter, random::Source source) {
    const Arguments arguments{table, pairs, counts, own, rows, sums};
    Recorder<It>(it, arguments, parameter, source).record(steps);
  });
  const Array<Pair<double>> pairs = map(
      [](auto a, auto b) {
        return Pair<Val<double>>{a, b};
      },
      x(range(pairs_at, own_at, 2)), x(range(pairs_at + 1, own_at, 2)));
  Array<double> written = x;
  View<double> own = written(range(own_at, rows_at)), sums = written(range(bins_at, numbers));
  View<double> rows = reshape(written(range(rows_at, bins_at)), {items, columns});
  launch_on_items<It>(made, x(range(table_at, pairs_at)), pairs, lengths, own, rows, sums,
                      Expr<double>(x(parameter_at) * 1), generator);
  return sum(sin(written(range(own_at, none))));
}

}  // namespace test::random_kernel
