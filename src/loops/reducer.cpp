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

void append(State& state, const State& more) {
  state.insert(state.end(), more.begin(), more.end());
}

State selected(Value condition, State state, const State& otherwise) {
  for (std::size_t i = 0; i < state.size(); ++i)
    state[i] = ir::select(condition, state[i], otherwise[i]);
  return state;
}

}  // namespace

Reducer::Reducer(NestWriter& out, std::span<const NestReduction> reductions)
    : nest_(out.nest()), out_(out) {
  for (const NestReduction& reduction : reductions) {
    const Type term = nest_.program[reduction.term].type;
    const std::ptrdiff_t first = std::ssize(types_);
    for (const Type type : state_types(reduction.kind, term)) types_.push_back(type);
    parts_.push_back({reduction, term, first, std::ssize(types_)});
  }
}

Reducer::Reducer(NestWriter& out, Reduction kind, Type term)
    : nest_(out.nest()), out_(out), types_(state_types(kind, term)) {
  parts_.push_back({{kind, 0}, term, 0, std::ssize(types_)});
}

int Reducer::state_bytes(const Nest& nest) {
  std::size_t scalars = 0;
  for (const NestReduction& it : nest.reductions)
    scalars += state_types(it.kind, nest.program[it.term].type).size();
  return 8 * static_cast<int>(scalars);
}

std::vector<std::size_t> Reducer::terms() const {
  std::vector<std::size_t> all;
  all.reserve(parts_.size());
  for (const Part& part : parts_) all.push_back(part.term);
  return all;
}

State Reducer::identity(const Part& part) {
  State state;
  for (auto i = part.first; i < part.end; ++i) state.push_back(out_.constant(types_[i], false));
  state[0] = out_.constant(types_[part.first], identity_of(part.kind, types_[part.first]));
  if (finds_position(part.kind)) state[1] = out_.constant(Type::i64, INT64_MAX);
  return state;
}

State Reducer::identity() {
  State state;
  for (const Part& part : parts_) append(state, identity(part));
  return state;
}

State Reducer::lift(std::span<const std::vector<Number>> terms, const std::vector<Point>& points,
                    const std::vector<Value>& counted) {
  State state;
  for (std::size_t i = 0; i < parts_.size(); ++i)
    append(state, lift(parts_[i], terms[i], points, counted));
  return state;
}

State Reducer::lift(const Part& part, std::vector<Number> terms, const std::vector<Point>& points,
                    const std::vector<Value>& counted) {
  // Combine these few terms in a fast type and convert once: many GPUs are slow in double, and all
  // take extra instructions for integers that are not of 32 bits.
  const bool is_sum = part.kind == Reduction::sum;
  const bool is_extreme = needs_order(part.kind) && !finds_position(part.kind);
  const bool is_narrow = kind_of(part.term_type) < Kind::floating && size_of(part.term_type) < 4;
  const bool widens = is_narrow && out_.has_groups() && terms.size() > 1 &&
                      (is_sum || (is_extreme && counted.empty()));
  const bool is_folded = widens || (is_sum && kind_of(part.term_type) >= Kind::floating);
  if (is_folded) {
    const Type type = widens ? integer_type(is_signed(part.term_type), 4) : part.term_type;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      if (widens) terms[i] = ir::convert(terms[i], type);
      if (!counted.empty()) terms[i] = ir::choose(counted[i], terms[i], ir::zero_of(out_, type));
    }
    terms = {fold_pairwise(terms, [&](const Number& a, const Number& b) {
      return ir::apply(operation_of(part.kind), std::array{a, b});
    })};
  }
  std::vector<State> states;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    State state = state_of(
        ir::convert(terms[i], is_complex(part.term_type) ? Type::c128 : types_[part.first]));
    if (finds_position(part.kind))
      state.push_back(
          out_.convert(out_.value_of(nest_.indices[part.position], points[i]), Type::i64));
    while (std::ssize(state) < part.end - part.first)
      state.push_back(out_.constant(Type::f64, -0.0));
    states.push_back(is_folded || counted.empty() ? state
                                                  : selected(counted[i], state, identity(part)));
  }
  return fold_pairwise(states, [&](const State& a, const State& b) { return combine(part, a, b); });
}

State Reducer::only_if(Value counts, State state) {
  return selected(counts, std::move(state), identity());
}

State Reducer::combine(const State& a, const State& b) {
  State state;
  for (const Part& part : parts_) append(state, combine(part, part.of(a), part.of(b)));
  return state;
}

State Reducer::combine(const Part& part, const State& a, const State& b) {
  if (finds_position(part.kind)) {
    // NaN wins, and ties go to the earlier position, so the order of combining does not matter.
    const Value a_is_nan = ir::call(Op::isnan, {a[0]});
    const Value b_is_nan = ir::call(Op::isnan, {b[0]});
    const Value better =
        (seeks_least(part.kind) ? b[0] < a[0] : b[0] > a[0]) | (b_is_nan & !a_is_nan);
    const Value take = better | ((ir::equal(a[0], b[0]) | (a_is_nan & b_is_nan)) & (b[1] < a[1]));
    return {ir::select(take, b[0], a[0]), ir::select(take, b[1], a[1])};
  }
  State state =
      state_of(ir::apply(operation_of(part.kind),
                         std::array{total_of(a, part.term_type), total_of(b, part.term_type)}));
  const std::size_t parts = state.size();
  for (std::size_t i = 0; parts + i < a.size(); ++i) {  // Knuth's TwoSum
    const Value share = state[i] - a[i];
    state.push_back(a[parts + i] + b[parts + i] + ((a[i] - (state[i] - share)) + (b[i] - share)));
  }
  return state;
}

Number Reducer::finish(const Part& part, const State& state) {
  State total = state;
  for (std::size_t i = 0, parts = state.size() / 2;
       is_compensated(part.kind, part.term_type) && i < parts; ++i) {
    total[i] = ir::select(ir::call(Op::isfinite, {state[parts + i]}), state[i] + state[parts + i],
                          state[i]);
  }
  if (finds_position(part.kind)) return state[1];
  if (needs_order(part.kind)) return out_.convert(state[0], part.term_type);
  return total_of(total, part.term_type);
}

NestWriter::Given Reducer::finish(const State& state) {
  NestWriter::Given results;
  for (const Part& part : parts_) results[part.result] = finish(part, part.of(state));
  return results;
}

void Reducer::write_results(std::span<const State> states, const Run& run) {
  std::vector<const Output*> outputs;
  std::vector<std::size_t> wanted;
  for (const Output& output : nest_.outputs) {
    if (output.is_per_row) wanted.push_back(outputs.emplace_back(&output)->value);
  }
  // All loads come before any store, which might alias them.
  NestWriter::Values values(wanted.size());
  for (int lane = 0; lane < run.width; ++lane) {
    const NestWriter::Values own = out_.evaluate_all(wanted, {run.at(lane)}, finish(states[lane]));
    for (std::size_t i = 0; i < own.size(); ++i) values[i].push_back(own[i][0]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) out_.write(outputs[i]->access, run, values[i]);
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

Linear row_number(const Nest& nest) {
  Linear number{0, std::vector<std::int64_t>(nest.rank()), {}};
  for (int loop = 0; loop < nest.kept; ++loop) number.loops[loop] = nest.count(loop + 1, nest.kept);
  return number;
}

std::string reduction_name(const Nest& nest, bool by_columns) {
  return text("{}_{}", name_of(nest.reductions[0].kind), by_columns ? "columns" : "rows");
}

}  // namespace weft::detail
