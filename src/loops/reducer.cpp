// The arithmetic of reductions.
#include "loops/reducer.hpp"

#include <bit>

#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

bool finds_position(Reduction reduction) {
  return reduction == Reduction::argmin || reduction == Reduction::argmax;
}
bool is_compensated(Reduction reduction, Type term) {
  return reduction == Reduction::sum && real_type(term) == Type::f64;
}

/// The scalars of the total come first, and then their rounding errors or the position.
std::vector<Type> state_types(Reduction reduction, Type term) {
  if (finds_position(reduction)) return {term, Type::i64};
  // AMD keeps a bool as a mask in scalar registers, and a loop that carries such masks spills them.
  if (needs_order(reduction)) return {term == Type::b8 ? Type::u8 : term};
  if (kind_of(term) < Kind::floating) return {result_type(reduction, term)};
  const std::size_t count = ir::parts_of(term);
  std::vector<Type> types(is_compensated(reduction, term) ? 2 * count : count, Type::f64);
  return types;
}

template <class T, class Combine>
T fold_pairwise(std::vector<T> values, const Combine& combine) {
  for (std::size_t gap = 1; gap < values.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < values.size(); i += 2 * gap)
      values[i] = combine(values[i], values[i + gap]);
  }
  return values[0];
}

Number total_of(const State& state, Type term) {
  return is_complex(term) ? Number(state[0], state[1]) : Number(state[0]);
}
State state_of(const Number& total) {
  return total.is_pair() ? State{total.real, total.imaginary} : State{total.real};
}

}  // namespace

Reducer::Reducer(NestWriter& out, const NestReduction& reduction)
    : nest_(out.nest()),
      out_(out),
      reduction_(reduction),
      term_type_(nest_.program[reduction.term].type),
      types_(state_types(reduction.kind, term_type_)) {}

int Reducer::state_bytes(const Nest& nest) {
  const NestReduction& first = nest.reductions[0];
  return 8 * static_cast<int>(state_types(first.kind, nest.program[first.term].type).size());
}

State Reducer::identity() {
  State state;
  for (const Type type : types_) state.push_back(out_.constant(type, false));
  state[0] = out_.constant(types_[0], identity_of(reduction_.kind, types_[0]));
  if (finds_position(reduction_.kind)) state[1] = out_.constant(Type::i64, INT64_MAX);
  return state;
}

State Reducer::lift(std::vector<Number> terms, const std::vector<Point>& points,
                    const std::vector<Value>& counted) {
  const bool is_folded = reduction_.kind == Reduction::sum && kind_of(term_type_) >= Kind::floating;
  if (is_folded) {
    for (std::size_t i = 0; i < counted.size(); ++i)
      terms[i] = ir::choose(counted[i], terms[i], ir::zero_of(out_, term_type_));
    // Add these few terms in their own type and widen once, as many GPUs are slow in double.
    terms = {fold_pairwise(terms, [](const Number& a, const Number& b) {
      return ir::apply(Op::add, std::array{a, b});
    })};
  }
  std::vector<State> states;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    State state = state_of(ir::convert(terms[i], is_complex(term_type_) ? Type::c128 : types_[0]));
    if (finds_position(reduction_.kind))
      state.push_back(
          out_.convert(out_.value_of(nest_.indices[reduction_.position], points[i]), Type::i64));
    while (state.size() < types_.size()) state.push_back(out_.constant(Type::f64, -0.0));
    states.push_back(is_folded || counted.empty() ? state : only_if(counted[i], state));
  }
  return fold_pairwise(states, [&](const State& a, const State& b) { return combine(a, b); });
}

State Reducer::only_if(Value counts, State state) {
  const State nothing = identity();
  for (std::size_t i = 0; i < state.size(); ++i)
    state[i] = ir::select(counts, state[i], nothing[i]);
  return state;
}

State Reducer::combine(const State& a, const State& b) {
  if (finds_position(reduction_.kind)) {
    // NaN wins, and ties go to the earlier position, so the order of combining does not matter.
    const Value a_is_nan = ir::call(Op::isnan, {a[0]});
    const Value b_is_nan = ir::call(Op::isnan, {b[0]});
    const Value better =
        (seeks_least(reduction_.kind) ? b[0] < a[0] : b[0] > a[0]) | (b_is_nan & !a_is_nan);
    const Value take = better | ((ir::equal(a[0], b[0]) | (a_is_nan & b_is_nan)) & (b[1] < a[1]));
    return {ir::select(take, b[0], a[0]), ir::select(take, b[1], a[1])};
  }
  State state = state_of(ir::apply(operation_of(reduction_.kind),
                                   std::array{total_of(a, term_type_), total_of(b, term_type_)}));
  const std::size_t parts = state.size();
  for (std::size_t i = 0; parts + i < types_.size(); ++i) {  // Knuth's TwoSum
    const Value share = state[i] - a[i];
    state.push_back(a[parts + i] + b[parts + i] + ((a[i] - (state[i] - share)) + (b[i] - share)));
  }
  return state;
}

Number Reducer::finish(const State& state) {
  State total = state;
  for (std::size_t i = 0, parts = state.size() / 2;
       is_compensated(reduction_.kind, term_type_) && i < parts; ++i) {
    total[i] = ir::select(ir::call(Op::isfinite, {state[parts + i]}), state[i] + state[parts + i],
                          state[i]);
  }
  if (finds_position(reduction_.kind)) return state[1];
  if (needs_order(reduction_.kind)) return out_.convert(state[0], term_type_);
  return total_of(total, term_type_);
}

Number Reducer::result(const State& state, const Point& point) {
  return out_.evaluate(nest_.main_output().value, {point}, {{reduction_.result, finish(state)}})[0];
}

State Reducer::shuffle(State state, Value item) {
  for (Value& value : state) value = out_.shuffle(value, item);
  return state;
}

State Reducer::variables(State initial) {
  for (Value& value : initial) value = out_.variable("total", value);
  return initial;
}

State Reducer::read(const State& variables) {
  State state;
  for (const Value& variable : variables) state.push_back(out_.read(variable));
  return state;
}

void Reducer::absorb(const State& variables, const State& more) {
  const State state = combine(read(variables), more);
  for (std::size_t i = 0; i < state.size(); ++i) out_.assign(variables[i], state[i]);
}

State Reducer::arrays(std::int64_t count) {
  State result;
  for (const Type type : types_)
    result.push_back(out_.array("totals", ir::memory_type(type), count));
  return result;
}

Slot Reducer::add_partials(const Nest& nest, std::int64_t splits, Plan& plan) {
  // Without a split the kernel never touches them, so any address will do.
  return splits > 1 ? plan.add_temporary(state_bytes(nest) * splits * nest.row_count())
                    : nest.main_write().slot;
}

State Reducer::partial_arrays(Slot slot, std::int64_t splits) {
  const std::int64_t bytes = 8 * splits * nest_.row_count();
  State result;
  for (const Type type : types_) {
    result.push_back(out_.bound("partial", ir::memory_type(type), ir::Passing::write_pointer, slot,
                                splits > 1 ? std::ssize(result) * bytes : 0));
  }
  return result;
}

State Reducer::load(const State& arrays, Value index) {
  State state;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    state.push_back(out_.convert(out_.load(arrays[i], index), types_[i]));
  return state;
}

void Reducer::store(const State& arrays, Value index, const State& state) {
  for (std::size_t i = 0; i < arrays.size(); ++i)
    out_.store(arrays[i], index, out_.convert(state[i], arrays[i].type()));
}

void Reducer::absorb(const State& arrays, Value index, const State& more) {
  store(arrays, index, combine(load(arrays, index), more));
}

void Reducer::clear_lanes(const State& arrays, Value count, int lanes) {
  out_.lanes(count, lanes, [&](Value lane) { store(arrays, lane, identity()); });
}

void Reducer::fold_lanes(const State& arrays, int lanes) {
  out_.loop(out_.index(1), std::bit_width(static_cast<unsigned>(lanes)), 1, [&](Value level) {
    const Value half = out_.index(lanes) >> level;
    out_.lanes(half, lanes, [&](Value lane) { absorb(arrays, lane, load(arrays, lane + half)); });
  });
}

std::string reduction_name(const Nest& nest, bool by_columns) {
  return text("{}_{}", name_of(nest.reductions[0].kind), by_columns ? "columns" : "rows");
}

}  // namespace weft::detail
