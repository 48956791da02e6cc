// Runs a loop on detached copies of its variables, with a tangent for each of its inputs.
#include "kernel/autodiff/preaccumulation.hpp"

#include <algorithm>

#include "kernel/analysis.hpp"
#include "kernel/autodiff/replay_plan.hpp"
#include "kernel/autodiff/tangent_writer.hpp"

namespace weft::detail::portable {
namespace {

/// Each input repeats the loop's linear arithmetic, while checkpoints repeat all of it some 5
/// times.
constexpr std::size_t max_jacobian_inputs = 8;
/// A shorter loop keeps all its states, and is not repeated.
constexpr double min_jacobian_iterations = 33;

/// What is active in a loop, and comes from outside it.
struct LoopInputs {
  std::vector<ArrayId> variables;
  Formulas values;
  /// Loads of one scalar throughout, from an operand that is never written.
  std::vector<const Statement*> loads;

  std::size_t count() const { return variables.size() + values.size() + loads.size(); }
};

class Preaccumulator final : public Copier {
 public:
  Preaccumulator(Builder& builder, const Program& program, const Activity& activity)
      : Copier(builder),
        program_(program),
        activity_(activity),
        analysis_(program),
        plan_(plan_replay(program, analysis_, activity, INT64_MAX)) {}

  void copy(const Statement& it) override {
    const auto planned = plan_.loops.find(&it);
    if (planned != plan_.loops.end() && planned->second.order == LoopPlan::Order::checkpointed &&
        analysis_.range_of(*it.value).high + 1 >= min_jacobian_iterations) {
      if (const std::optional<LoopInputs> inputs = inputs_of(it)) return accumulate(it, *inputs);
    }
    Copier::copy(it);
  }

 private:
  using Code = Statement::Code;

  /// None if the loop has many, or passes derivatives through other memory.
  std::optional<LoopInputs> inputs_of(const Statement& loop) const {
    LoopInputs found;
    std::set<ArrayId> own;
    const auto add_once = [](auto& list, const auto& item) {
      if (std::ranges::count(list, item) == 0) list.push_back(item);
    };
    const auto is_invariant = [&](const Formula& value) {
      return analysis_.is_invariant(value, loop);
    };
    const bool uses_memory = any_within(loop, [&](const Statement& it) {
      const ArrayId array = it.access.array;
      if (it.code == Code::declare) own.insert(array);
      if (!activity_.is_active(it)) return false;
      for (const Formula& input : it.inputs()) {
        if (activity_.is_active(input) && is_invariant(input)) add_once(found.values, input);
      }
      if (!it.has_access() || own.contains(array)) return it.code == Code::shuffle;
      if (program_.arrays[array].is_variable()) {
        add_once(found.variables, array);
        return false;
      }
      found.loads.push_back(&it);
      return analysis_.is_written(array) || !std::ranges::all_of(it.access.indices, is_invariant) ||
             std::ranges::count(program_.arrays[array].shape, 0) > 0;
    });
    const auto is_complex_value = [](const Formula& value) { return is_complex(value->type); };
    if (uses_memory || found.count() > max_jacobian_inputs ||
        std::ranges::any_of(found.values, is_complex_value))
      return std::nullopt;
    return found;
  }

  /// The loop might never have made this load, so it must not report its index.
  Formula load_early(const Statement& load) {
    Access at = image(load.access);
    const Formula is_valid = is_inside(at.indices, out.array(at.array).shape);
    for (Formula& index : at.indices) index = choose(is_valid, index, 0);
    at.is_checked = false;
    return out.load(at, load.value->type);
  }

  void accumulate(const Statement& loop, const LoopInputs& inputs) {
    TangentCopier inner(out);
    inner.values = values;
    inner.arrays = arrays;
    Formulas sources;
    for (const ArrayId id : inputs.variables) {
      sources.push_back(out.read(image(id)));
      inner.arrays[id] = out.variable(detach(sources.back()));
    }
    for (const Formula& value : inputs.values) {
      sources.push_back(image(value));
      inner.values[value.get()] = out.place(detach(sources.back()));
    }
    for (const Statement* load : inputs.loads) sources.push_back(load_early(*load));
    for (std::size_t i = 0; i < sources.size(); ++i) {
      TangentWriter& direction = inner.directions.emplace_back(inner, activity_);
      const Signal one{scalar(1, sum_type(sources[i]->type), "grad"), truth(true)};
      for (const ArrayId id : inputs.variables)
        direction.shadows.emplace(id, Shadow::declared(out, out.array(id).type, {}));
      const std::size_t variables = inputs.variables.size(),
                        others = variables + inputs.values.size();
      if (i < variables) direction.shadows.at(inputs.variables[i]).write({}, sources[i]->type, one);
      else if (i < others) direction.tangents[inputs.values[i - variables].get()] = one;
      else direction.tangents[inputs.loads[i - others]->value.get()] = one;
    }
    for (const Statement* load : inputs.loads) inner.detached.insert(load);
    inner.copy(loop);

    for (const ArrayId id : inputs.variables) {
      const auto assigns = [&](const Statement& it) {
        return it.writes() && it.access.array == id;
      };
      if (!any_within(loop, assigns)) continue;
      const Type type = out.array(id).type;
      Formula result = convert(out.read(inner.image(id)), sum_type(type));
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const Signal slope = inner.directions[i].shadows.at(id).read({}, type);
        if (!slope.value) continue;
        const Formula source = convert(choose(slope.is_live, sources[i], 0), result->type);
        result = call(Op::with_slope, result, source, slope.value);
      }
      out.assign(image(id), convert(result, type));
    }
  }

  const Program& program_;
  const Activity& activity_;
  const Analysis analysis_;
  const ReplayPlan plan_;
};

}  // namespace

Program with_jacobians_of_loops(const Program& program, const Activity& activity) {
  Builder out(program);
  Preaccumulator(out, program, activity).copy_all(program.body);
  return std::move(out).finish();
}

}  // namespace weft::detail::portable
