// A loop whose residuals do not fit is cut into segments. A checkpoint holds the state at the start
// of a segment, from which the reverse pass records that segment again. A segment is itself a
// reversible step, so the same can be done to a loop of segments. Where that is still too large, or
// the count is unknown, a stack of checkpoints follows Griewank's binomial schedule.
#include "passes/autodiff/checkpoints.hpp"

#include <algorithm>
#include <cmath>

#include "graph/graph.hpp"
#include "graph/term.hpp"
#include "passes/autodiff/bodies.hpp"

namespace weft::detail {
namespace {

/// Each level of segments costs a forward pass and another copy of the body to compile.
constexpr int max_levels = 3;
/// With fewer checkpoints, the time would grow almost with the square of the count.
constexpr std::int64_t min_checkpoints = 4;
/// A while_loop may be short, so its residuals and its checkpoints each get only about this much
/// memory. A longer loop pays with more forward passes, which the least and most rows keep few.
constexpr std::int64_t while_buffer_bytes = 4 << 20, min_while_rows = 16, max_while_rows = 1024;

using BodyBuilder = std::function<Formulas(const Formulas&)>;

Formula whole_number(std::int64_t value) { return scalar(value, Type::i64, "grad"); }

// A body may use the parameters of enclosing bodies. It would recompute any other outer formula.

Formulas build_repeat(std::int64_t count, const Formulas& state, const BodyBuilder& step) {
  const Formulas parameters = parameters_like(state);
  return make_control(
             {ControlFlow::Form::repeat, {{parameters, step(parameters)}}, state.size(), 0, count},
             state)
      .results;
}

Formulas build_while(const Formulas& state, const std::function<Formula(const Formulas&)>& test,
                     const BodyBuilder& step) {
  const Formulas parameters = parameters_like(state);
  const std::vector<Function> bodies{{parameters, step(parameters)},
                                     {parameters, {test(parameters)}}};
  return make_control({ControlFlow::Form::while_loop, bodies, state.size()}, state).results;
}

/// Buffers with `count` rows like each model. Floating ones are not cleared. Integers are, because
/// a replica that has left a batched loop goes on reading them, perhaps as counts.
Formulas row_buffers(std::int64_t count, const Formulas& models) {
  Formulas buffers;
  for (const Formula& model : models) {
    const Shape shape = extended({count}, model->shape);
    buffers.push_back(can_vary(model->type) ? plain_node(node::Undef{}, model->type, shape, {})
                                            : zeros_of(model->type, shape));
  }
  return buffers;
}

Formulas rows_at(Formulas buffers, const Formula& row) {
  for (Formula& buffer : buffers) buffer = gather(buffer, row, 0);
  return buffers;
}

/// A row of -1 changes nothing.
Formulas with_rows(Formulas buffers, const Formula& row, const Formulas& values) {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Shape shape = extended({1}, values[i]->shape);
    buffers[i] = scattered(buffers[i], broadcast(row, shape, "grad"), reshape(values[i], shape), 0,
                           node::Scatter::Mode::distinct);
  }
  return buffers;
}

std::int64_t row_bytes(const ReversibleStep& step) {
  std::int64_t bytes = 0;
  for (const Formula& residual : step.residuals())
    bytes += round_up(total_bytes_of({residual}), vector_bytes);
  return bytes;
}

/// Stores the residuals of every iteration. `first` is the number of the first.
ReversedLoop reversed_directly(const ReversibleStep& step, std::int64_t count, const Formula& first,
                               const Formulas& state, const Formulas& adjoint) {
  if (count == 0) return {state, adjoint, nullptr};
  const Formulas recorded =
      build_repeat(count, state, [&](const Formulas& in) { return results_for(step.record, in); });
  auto next = recorded.begin();
  const Formulas last = next_formulas(next, state.size()), stacks(next, recorded.end());

  const Formulas carried = parameters_like(adjoint), rows = parameters_like(step.residuals());
  const Formula number = make_parameter(Type::i64, {});
  const Function body{listed(carried, Formulas{number}, rows),
                      listed(results_for(step.reverse, listed(carried, rows, Formulas{number})),
                             Formulas{Term(number) - 1})};
  Formulas before =
      make_control(
          {ControlFlow::Form::repeat, {body}, carried.size() + 1, rows.size(), count, true},
          listed(adjoint, Formulas{Term(first) + (count - 1)}, stacks))
          .results;
  before.pop_back();
  return {last, before, nullptr};
}

/// `length` iterations as one step, whose residuals are the state at its start.
ReversibleStep segment_of(const ReversibleStep& step, std::int64_t length, const Formulas& models) {
  const Formulas state = parameters_like(step.advance.parameters),
                 adjoint = parameters_like(models);
  const Formula number = make_parameter(Type::i64, {});
  const Formulas after = build_repeat(
      length, state, [&](const Formulas& in) { return results_for(step.advance, in); });
  return {{state, after},
          {state, listed(after, state)},
          {listed(adjoint, state, Formulas{number}),
           reversed_directly(step, length, Term(number) * length, state, adjoint).adjoint},
          step.checkpoint_bytes};
}

/// How many of `length` segments to pass before the next checkpoint, if `unused` more can be
/// stored. With c checkpoints and r passes, C(c + r, r) segments can be reversed, and the share
/// r / (c + r) of them comes before the next checkpoint.
Formula binomial_stride(const Formula& length, const Formula& unused) {
  constexpr std::int64_t max_passes = 64;
  const auto real = [](const Formula& x) { return Term(convert(x, Type::f64)); };
  const Term slots = real(unused) + 1, each = real(iota(max_passes)) + 1;
  const Formula reach = scan_along((slots + each) / each, 0, Reduction::prod, false);
  const Term passes =
      Term(reshape(reduce(Reduction::sum, real(is_less(reach, real(length))), std::nullopt, 0),
                   {})) +
      1;
  const Formula stride =
      convert(call(Op::ceil, real(length) * passes / (slots + passes)), Type::i64);
  return choose(is_less(0, unused), clamped(stride, 1, call(Op::maximum, Term(length) - 1, 1)),
                length);
}

/// The checkpoints that are in use are the rows up to `top`.
struct CheckpointStack {
  Formula top;
  Formula starts;  ///< the segment at whose start each row was stored
  Formulas rows;

  Formulas arrays() const { return listed({top, starts}, rows); }
  CheckpointStack read(Formulas::const_iterator& next) const {
    const Formulas head = next_formulas(next, 2);
    return {head[0], head[1], next_formulas(next, rows.size())};
  }
  Formula top_start() const { return gather(starts, top, 0); }
  /// The segment of the next checkpoint after one at `start`, among the first `count`.
  Formula next_start(const Formula& start, const Formula& count) const {
    return Term(start) + binomial_stride(Term(count) - start, (starts->shape[0] - 1) - Term(top));
  }
};

/// Advances from the top checkpoint to the start of the last of `count` segments, and stores more
/// checkpoints on the way. Returns the state there. `count` is a parameter.
Formulas advance_to_last(const ReversibleStep& segment, const Formula& count,
                         CheckpointStack& stack) {
  const Formula start = stack.top_start();
  const Formulas made = build_while(
      listed({start, stack.next_start(start, count)}, stack.arrays(),
             rows_at(stack.rows, stack.top)),
      [&](const Formulas& in) { return is_less(Term(in[0]) + 1, count); },
      [&](const Formulas& in) {
        auto next = in.begin() + 2;
        CheckpointStack own = stack.read(next);
        const Formulas state = results_for(segment.advance, {next, in.end()});
        const Formula at = Term(in[0]) + 1;
        const Term stores = is_equal(at, in[1]) & is_less(Term(at) + 1, count);
        own.top = choose(stores, Term(own.top) + 1, own.top);
        const Formula row = choose(stores, own.top, -1);
        own.starts = with_rows({own.starts}, row, {at})[0];
        own.rows = with_rows(own.rows, row, state);
        return listed({at, choose(stores, own.next_start(at, count), in[1])}, own.arrays(), state);
      });
  auto next = made.begin() + 2;
  stack = stack.read(next);
  return {next, made.end()};
}

/// Reverses the first `count` segments, and returns the adjoint before them.
Formulas reversed_from_stack(const ReversibleStep& segment, const Formula& count,
                             const CheckpointStack& stack, const Formulas& adjoint) {
  const Formulas made = build_while(
      listed({count}, stack.arrays(), adjoint),
      [](const Formulas& in) { return is_less(0, in[0]); },
      [&](const Formulas& in) {
        auto next = in.begin() + 1;
        CheckpointStack own = stack.read(next);
        const Formulas state = advance_to_last(segment, in[0], own);
        const Formula last = call(Op::maximum, Term(in[0]) - 1, 0);
        own.top = choose(is_equal(own.top_start(), last) & is_less(0, own.top), Term(own.top) - 1,
                         own.top);
        return listed(
            {last}, own.arrays(),
            results_for(segment.reverse, listed({next, in.end()}, state, Formulas{last})));
      });
  return {made.end() - std::ssize(adjoint), made.end()};
}

/// The lengths of the segments at each level, innermost first. The outermost loop stores a
/// checkpoint for each of its segments, unless there are only so many `checkpoints`.
struct CheckpointSchedule {
  std::vector<std::int64_t> lengths = {};
  std::optional<std::int64_t> checkpoints = {};
};

/// What the schedule stores. The iterations that fill no segment have residuals of their own.
double bytes_stored(const ReversibleStep& step, std::int64_t count,
                    const CheckpointSchedule& schedule) {
  double bytes = 0;
  auto row = static_cast<double>(row_bytes(step));
  for (const std::int64_t length : schedule.lengths) {
    bytes += row * static_cast<double>(length + count % length);
    count /= length;
    row = static_cast<double>(step.checkpoint_bytes);
  }
  return bytes + row * static_cast<double>(schedule.checkpoints.value_or(count));
}

/// The schedule of so many levels that stores least: each level then takes about the same memory.
CheckpointSchedule nested_schedule(const ReversibleStep& step, std::int64_t count, int levels) {
  CheckpointSchedule schedule;
  double ratio = static_cast<double>(step.checkpoint_bytes) /
                 static_cast<double>(std::max<std::int64_t>(row_bytes(step), 1));
  for (; levels > 1; --levels, ratio = 1) {
    const double ideal =
        std::pow(static_cast<double>(count) * std::pow(ratio, levels - 1), 1.0 / levels);
    // A length that leaves few iterations over saves memory, and one that leaves none saves code.
    const auto cost = [&](std::int64_t length) {
      const std::int64_t segments = count / length;
      return static_cast<double>(length + count % length) +
             (levels - 1) * ratio * std::pow(static_cast<double>(segments), 1.0 / (levels - 1));
    };
    const auto within = [&](double length) {
      return static_cast<std::int64_t>(std::clamp(length, 1.0, static_cast<double>(count)));
    };
    std::int64_t best = within(ideal / 2);
    for (std::int64_t length = best; length <= within(2 * ideal); ++length) {
      if (cost(length) < cost(best)) best = length;
    }
    schedule.lengths.push_back(best);
    count /= best;
  }
  return schedule;
}

/// The schedule with the fewest forward passes that fits, or else the one that stores least.
CheckpointSchedule schedule_for(const ReversibleStep& step, std::int64_t count,
                                std::int64_t memory) {
  if (row_bytes(step) == 0) return {};
  // Another checkpoint saves more passes than a longer segment does, so those get most memory.
  const std::int64_t length = std::clamp<std::int64_t>(memory / 8 / row_bytes(step), 1, count);
  const std::int64_t rest = memory - (length + count % length) * row_bytes(step);
  CheckpointSchedule binomial{
      {length}, std::max(rest / std::max<std::int64_t>(step.checkpoint_bytes, 1), min_checkpoints)};
  const double limit = std::max(static_cast<double>(memory), bytes_stored(step, count, binomial));
  for (int levels = 1; levels <= max_levels; ++levels) {
    CheckpointSchedule nested = nested_schedule(step, count, levels);
    if (bytes_stored(step, count, nested) <= limit) return nested;
  }
  return binomial;
}

ReversedLoop reversed_by(const ReversibleStep& step, std::int64_t count, const Formulas& state,
                         const Formulas& adjoint, CheckpointSchedule schedule) {
  if (schedule.lengths.empty() && !schedule.checkpoints)
    return reversed_directly(step, count, whole_number(0), state, adjoint);
  if (schedule.lengths.empty()) {
    const Formula top = whole_number(0);
    const CheckpointStack stack{top, zeros_of(Type::i64, {*schedule.checkpoints}),
                                with_rows(row_buffers(*schedule.checkpoints, state), top, state)};
    return {build_repeat(count, state,
                         [&](const Formulas& in) { return results_for(step.advance, in); }),
            reversed_from_stack(step, whole_number(count), stack, adjoint), nullptr};
  }
  // The iterations that are left over come last. They start from the state after the segments, and
  // give the adjoint from which the segments are reversed.
  const std::int64_t length = schedule.lengths.front();
  schedule.lengths.erase(schedule.lengths.begin());
  const Formulas between = parameters_like(adjoint);
  const ReversedLoop segments =
      reversed_by(segment_of(step, length, adjoint), count / length, state, between, schedule);
  const ReversedLoop rest = reversed_directly(
      step, count % length, whole_number(count - count % length), segments.state, adjoint);
  return {rest.state, substituted(segments.adjoint, between, rest.adjoint), nullptr};
}

/// The iterations in a segment of a while_loop, and the number of its checkpoints.
std::pair<std::int64_t, std::int64_t> while_sizes(const ReversibleStep& step, std::int64_t memory) {
  const std::int64_t row = std::max<std::int64_t>(row_bytes(step), 1);
  const std::int64_t state = std::max<std::int64_t>(step.checkpoint_bytes, 1);
  // A state that holds a history is much larger than a row. A segment is then long enough to repay
  // the copy of that state.
  const std::int64_t length =
      std::max(std::clamp(while_buffer_bytes / row, min_while_rows, max_while_rows), state / row);
  const std::int64_t checkpoints = std::min(
      std::max(while_buffer_bytes, min_while_rows * std::min(row, state)) / state, max_while_rows);
  // The last segment has residuals of its own, so there may be two segments' at a time.
  return {std::clamp<std::int64_t>(memory / 4 / row, 1, length),
          std::max(std::min(checkpoints, memory / 2 / state), min_checkpoints)};
}

/// Runs at most `length` iterations. Returns their number, the state, and buffers of residuals.
Formulas recorded_while(const ReversibleStep& step, const Function& test, std::int64_t length,
                        const Formulas& state_and_buffers) {
  const std::size_t carried = step.advance.parameters.size();
  return build_while(
      listed({whole_number(0)}, state_and_buffers),
      [&](const Formulas& in) {
        auto next = in.begin() + 1;
        return is_less(in[0], length) & results_for(test, next_formulas(next, carried))[0];
      },
      [&](const Formulas& in) {
        auto next = in.begin() + 1;
        const Formulas made = results_for(step.record, next_formulas(next, carried));
        const auto residuals = made.begin() + static_cast<std::ptrdiff_t>(carried);
        // A replica that has left a batched loop may be at the end of the buffers.
        const Formula row = call(Op::minimum, in[0], length - 1);
        return listed({Term(in[0]) + 1}, Formulas(made.begin(), residuals),
                      with_rows({next, in.end()}, row, {residuals, made.end()}));
      });
}

/// Reverses the `count` iterations from number `first` on, whose residuals the buffers hold.
Formulas reversed_from_buffers(const ReversibleStep& step, const Formula& first,
                               const Formula& count, const Formulas& buffers,
                               const Formulas& adjoint) {
  const Formulas held = parameters_like(buffers), offset = parameters_like({first});
  const Formulas made = build_while(
      listed({count}, adjoint), [](const Formulas& in) { return is_less(0, in[0]); },
      [&](const Formulas& in) {
        const Formula row = call(Op::maximum, Term(in[0]) - 1, 0);
        return listed(
            {row}, results_for(step.reverse, listed({in.begin() + 1, in.end()}, rows_at(held, row),
                                                    Formulas{Term(offset[0]) + row})));
      });
  return substituted({made.begin() + 1, made.end()}, listed(held, offset),
                     listed(buffers, Formulas{first}));
}

}  // namespace

Formulas ReversibleStep::residuals() const {
  return {record.results.begin() + std::ssize(record.parameters), record.results.end()};
}

std::optional<int> forward_passes(const ReversibleStep& step, std::int64_t count,
                                  std::int64_t memory) {
  const CheckpointSchedule schedule = schedule_for(step, count, memory);
  if (schedule.checkpoints || bytes_stored(step, count, schedule) > static_cast<double>(memory))
    return std::nullopt;
  return static_cast<int>(schedule.lengths.size()) + 1;
}

ReversedLoop reversed_repeat(const ReversibleStep& step, std::int64_t count, const Formulas& state,
                             const Formulas& adjoint, std::int64_t memory) {
  ReversedLoop made = reversed_by(step, count, state, adjoint, schedule_for(step, count, memory));
  made.count = whole_number(count);
  return made;
}

bool is_ample_for_while(const ReversibleStep& step, std::int64_t memory) {
  return while_sizes(step, memory) == while_sizes(step, INT64_MAX);
}

// The forward pass records each segment over the one before, so the last needs no second pass. It
// also stores a checkpoint for each segment. If those run out, only the first is of any use.
ReversedLoop reversed_while(const ReversibleStep& step, const Function& test, const Formulas& state,
                            const Formulas& adjoint, std::int64_t memory) {
  if (step.residuals().empty()) {
    const Formulas made = recorded_while(step, test, INT64_MAX, state);
    return {{made.begin() + 1, made.end()},
            reversed_from_buffers(step, whole_number(0), made[0], {}, adjoint),
            made[0]};
  }
  const std::int64_t length = while_sizes(step, memory).first;
  const std::int64_t checkpoints = while_sizes(step, memory).second;
  const Formulas made = build_while(
      listed({whole_number(-1)}, row_buffers(checkpoints, state), Formulas{whole_number(length)},
             state, row_buffers(length, step.residuals())),
      [&](const Formulas& in) { return is_equal(in[state.size() + 1], length); },
      [&](const Formulas& in) {
        auto next = in.begin() + 1;
        const Formula segment = Term(in[0]) + 1;
        const Formulas rows = next_formulas(next, state.size()), running(next + 1, in.end());
        return listed({segment},
                      with_rows(rows, choose(is_less(segment, checkpoints), segment, -1), running),
                      recorded_while(step, test, length, running));
      });
  auto next = made.begin();
  const Formula segments = *next++;
  const Formulas rows = next_formulas(next, state.size());
  const Formula rest = *next++, first = Term(segments) * length;
  const Formulas last = next_formulas(next, state.size());
  const Formula top =
      choose(is_less(checkpoints, segments), 0, call(Op::maximum, Term(segments) - 1, 0));
  return {last,
          reversed_from_stack(
              segment_of(step, length, adjoint), segments, {top, iota(checkpoints), rows},
              reversed_from_buffers(step, first, rest, {next, made.end()}, adjoint)),
          Term(first) + rest};
}

}  // namespace weft::detail
