// Runs all items in lockstep. A branch runs both its blocks, each under a mask, and a loop runs
// until no item is left in it. Items that are masked out still compute, but change no memory.
#include "ops/kernel/export/vectorise.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/reports.hpp"
#include "ops/kernel/export/accesses.hpp"
#include "ops/kernel/export/closed_loop.hpp"
#include "ops/kernel/export/walks.hpp"
#include "support/text.hpp"

namespace weft::detail::portable {
namespace {

Formula over_items(Reduction reduction, const Formula& value) {
  return reshape(is_shared_value(value) ? value : reduce(reduction, value, std::nullopt, 0), {});
}
Formula for_any_item(const Formula& mask) { return over_items(Reduction::any, mask); }

class Vectoriser {
 public:
  explicit Vectoriser(const Program& program)
      : program_(program), analysis_(program), range_(program.grid.range) {
    for (int axis = 0; axis < range_.rank(); ++axis)
      values_[program.grid.index[axis].get()] = positions_along(axis);
    program.for_each([&](const Statement& it) {
      for (const Formula& input : it.inputs()) used_.insert(input.get());
    });
  }

  Function run() && {
    Formulas operands;
    for (const Array& array : program_.arrays) {
      if (array.space != Array::Space::operand) break;
      operands.push_back(make_parameter(array.type, array.shape));
    }
    std::map<Plane, Formula> initial;
    program_.for_each([&](const Statement& it) {
      if (it.has_access() && it.access.array < operands.size())
        initial[plane_of(it)] = part_of(operands[it.access.array], it);
    });
    state_.planes = initial;
    run(program_.body);

    Formulas results = operands;
    for (const auto& [plane, before] : initial) {
      const Formula& after = state_.planes[plane];
      if (after != before)
        results[plane.first] = with_part(results[plane.first], plane.second, after);
    }
    return {operands, results, state_.effects};
  }

 private:
  using Code = Statement::Code;
  /// One real scalar of each element of an array, by its offset in bytes.
  using Plane = std::pair<ArrayId, int>;

  /// What a block changes. A loop's body is run on a copy.
  struct State {
    /// A variable is a value of the items. A private array has the axes of the range after its own.
    std::map<Plane, Formula> planes;
    Formulas effects;
    /// The index, the mask and the extent of each check so far.
    std::set<std::tuple<Formula, Formula, std::int64_t>> checked;
  };
  /// An open block that not all items run.
  struct Level {
    Formula condition;
    Formula mask;  ///< with the conditions of the blocks around it
  };

  static Plane plane_of(const Statement& it) { return {it.access.array, it.access.offset}; }

  static Formula part_of(const Formula& whole, const Statement& it) {
    if (is_record(whole->type))
      return extract(whole, it.access.offset, (it.value ? it.value : it.operands[0])->type);
    if (!is_complex(whole->type)) return whole;
    return call(it.access.offset == 0 ? Op::real : Op::imag, whole);
  }

  static Formula with_part(const Formula& whole, int offset, const Formula& part) {
    if (is_record(whole->type)) return insert(whole, offset, part);
    if (!is_complex(whole->type)) return part;
    return offset == 0 ? call(Op::make_complex, part, call(Op::imag, whole))
                       : call(Op::make_complex, call(Op::real, whole), part);
  }

  Formula positions_along(int axis) const {
    return laid_along(iota(range_[axis]), axis, range_.rank());
  }
  Formula image(const Formula& value) const {
    return !value || value->as<node::Argument>() != nullptr ? value : values_.at(value.get());
  }
  Formula mask() const { return levels_.empty() ? nullptr : levels_.back().mask; }

  void run(const Block& block) {
    for (const Statement& statement : block) run(statement);
  }

  void run_where(const Formula& condition, const Block& block) {
    if (condition) levels_.push_back({condition, both(mask(), condition)});
    run(block);
    if (condition) levels_.pop_back();
  }

  void run(const Statement& it) {
    switch (it.code) {
      case Code::compute: values_[it.value.get()] = computed(*it.value); return;
      case Code::declare: return declare(it);
      case Code::load:
      case Code::store:
      case Code::add:
      case Code::atomic:
        return program_.arrays[it.access.array].is_variable() ? use_variable(it) : use_array(it);
      case Code::branch: return branch(it);
      case Code::loop: return loop(it);
      case Code::fault: return check(integer(-1), 1, it.text);
      default: throw_bug("a kernel with groups, or one that prints, is being exported");
    }
  }

  void branch(const Statement& it) {
    const Formula& condition = it.operands[0];
    const ItemBox outer = box_;
    box_ = narrowed(outer, condition, true, program_.grid, analysis_);
    run_where(image(condition), it.body);
    box_ = narrowed(outer, condition, false, program_.grid, analysis_);
    run_where(call(Op::logical_not, image(condition)), it.otherwise);
    box_ = outer;
  }

  Formula computed(const Node& value) const {
    const auto* apply = value.as<node::Apply>();
    if (apply != nullptr && is_annotation(apply->op)) return image(value.operands[0]);
    Formulas operands;
    Shape shape;
    for (const Formula& operand : value.operands)
      shape = broadcast_shapes(shape, operands.emplace_back(image(operand))->shape, "kernel");
    return plain_node(value.action, value.type, shape, std::move(operands));
  }

  void declare(const Statement& it) {
    const Array& array = program_.arrays[it.access.array];
    const Formula fill = it.operands.empty() ? zeros_of(array.type, {}) : it.operands[0];
    state_.planes[plane_of(it)] =
        array.is_variable() ? fill
                            : broadcast(fill, extended(array.shape, range_), "private_array");
    declared_at_[it.access.array] = levels_.size();
  }

  /// The items that did not declare a variable never read it, so only later conditions matter.
  void use_variable(const Statement& it) {
    Formula& held = state_.planes.at(plane_of(it));
    if (it.code == Code::load) {
      values_[it.value.get()] = held;
      return;
    }
    Formula next = image(it.operands[0]), condition;
    if (it.code == Code::add) next = operate(Op::add, held, next);
    for (const Level& level : std::span(levels_).subspan(declared_at_.at(it.access.array)))
      condition = both(condition, level.condition);
    held = condition ? choose(condition, next, held).formula : next;
  }

  void use_array(const Statement& it) {
    const ItemAccess access = access_of(it.access);
    Formula& array = state_.planes.at(plane_of(it));
    if (it.code == Code::load) {
      values_[it.value.get()] = loaded(array, access);
      return;
    }
    const Formula value = image(it.operands.front()), expected = image(it.operands.back());
    if (it.code == Code::store) {
      array = stored(array, access, value);
    } else if (it.code == Code::add) {
      array = added(array, access, value);
    } else if (!used_.contains(it.value.get())) {
      array = after_unused_atomic(it.atomic, array, access, value, expected);
    } else {
      const AtomicResult made = after_atomic(it.atomic, array, access, value, expected);
      array = made.array;
      values_[it.value.get()] = made.old;
    }
  }

  /// Also checks the indices.
  ItemAccess access_of(const Access& access) {
    const Array& array = program_.arrays[access.array];
    ItemAccess made{range_, {}, mask()};
    for (int axis = 0; axis < array.shape.rank(); ++axis) {
      ItemIndex& index = made.indices.emplace_back(index_of(access.indices[axis]));
      const Analysis::Interval bounds = index.walk && index.period == 0
                                            ? range_in(box_, *index.walk)
                                            : analysis_.range_of(*access.indices[axis]);
      const std::int64_t extent = array.shape[axis];
      if (!access.is_checked || (bounds.low >= 0 && bounds.high < static_cast<double>(extent)))
        continue;
      index.inside = is_less(-1, index.value) & is_less(index.value, extent);
      const std::string name =
          array.space == Array::Space::item
              ? "a private array"
              : argument_name(array.path, access.array) + " (counted from 1, after the item)";
      const std::string where = text("axis {} of {}", axis - array.replica_axes, name);
      if (extent > 0)
        check(index.value, extent, text("{}: index {{}} is outside {}.", program_.label, where));
      else check(integer(-1), 1, text("{}: it indexes {}, which is empty.", program_.label, where));
    }
    for (int axis = 0; array.space == Array::Space::item && axis < range_.rank(); ++axis)
      made.indices.push_back({positions_along(axis), IndexMap::Source{0, 1, axis}});
    return made;
  }

  ItemIndex index_of(const Formula& index) const {
    ItemIndex made{image(index), walk_of(index, program_.grid, analysis_)};
    const Formula bare = unconverted(index);
    if (made.walk || !(is_apply(bare, Op::mod) || is_apply(bare, Op::fmod))) return made;
    const std::int64_t period = integer_of(bare->operands[1]).value_or(0);
    const std::optional<IndexMap::Source> walk =
        walk_of(bare->operands[0], program_.grid, analysis_);
    if (period > 0 && period <= INT32_MAX && walk && walk->step == 1 &&
        (walk->start >= 0 || is_apply(bare, Op::mod)))
      return {made.value, walk, period};
    return made;
  }

  /// Reports an index that is outside the extent, but only for the items that are here.
  void check(const Formula& index, std::int64_t extent, const std::string& message) {
    if (!state_.checked.emplace(index, mask(), extent).second) return;
    // As unsigned numbers, the indices are all inside if the largest is.
    Formula reached = mask();
    if (const Axes axes = constant_axes(index, range_); reached && !axes.empty())
      reached = reduce(Reduction::any, with_rank(reached, range_.rank()), axes, 0);
    const Formula used = convert(reached ? choose(reached, index, 0).formula : index, Type::u64);
    const Formula largest = over_items(Reduction::max, used);
    state_.effects.push_back(checked(convert(largest, Type::i64), extent, false, message));
  }

  /// What the loop writes, apart from the arrays that it declares itself.
  static std::vector<Plane> carried_by(const Statement& loop) {
    std::set<Plane> planes;
    std::set<ArrayId> own;
    for_each_in(loop.body, [&](const Statement& it) {
      if (it.code == Code::declare) own.insert(it.access.array);
      if (it.writes() && !own.contains(it.access.array)) planes.insert(plane_of(it));
    });
    return {planes.begin(), planes.end()};
  }

  /// The state is the planes, then the counter, and last whether an item has not yet stopped.
  void loop(const Statement& it) {
    const std::vector<Plane> planes = carried_by(it);
    Formulas start;
    for (const Plane& plane : planes) start.push_back(state_.planes.at(plane));
    start.push_back(integer(0));
    if (it.operands[1]) start.push_back(truth(true));

    const State before = state_;
    OpenLoop open;
    // A variable that differs between items at the end of the body must do so at its start.
    for (bool widens = true; widens;) {
      state_ = {before.planes, {}, before.checked};
      open = iteration(it, planes, start);
      widens = false;
      for (std::size_t i = 0; i < start.size(); ++i) {
        const Shape shape =
            broadcast_shapes(start[i]->shape, open.step.results[i]->shape, "kernel");
        widens = widens || shape != start[i]->shape;
        start[i] = broadcast(start[i], shape, "kernel");
        open.step.results[i] = broadcast(open.step.results[i], shape, "kernel");
      }
    }
    const Controlled made = closed_loop(open, start);
    state_ = before;
    state_.effects.push_back(made.node);
    for (std::size_t i = 0; i < planes.size(); ++i) state_.planes[planes[i]] = made.results[i];
  }

  OpenLoop iteration(const Statement& it, const std::vector<Plane>& planes, const Formulas& start) {
    const Formula &count = it.operands[0], &stop = it.operands[1];
    Function step;
    for (const Formula& value : start)
      step.parameters.push_back(make_parameter(value->type, value->shape));
    for (std::size_t i = 0; i < planes.size(); ++i) state_.planes[planes[i]] = step.parameters[i];
    const Formula counter = values_[it.value.get()] = step.parameters[planes.size()];
    const Formula goes_on = both(count ? is_less(counter, image(count)).formula : nullptr,
                                 stop ? step.parameters.back() : nullptr);
    // If the items agree, the loop's own test is enough, and its body needs no further mask.
    const bool is_uniform = is_shared_value(goes_on);
    run_where(is_uniform ? nullptr : goes_on, it.body);

    for (const Plane& plane : planes) step.results.push_back(state_.planes.at(plane));
    step.results.push_back(counter + Term(1));
    if (stop)
      step.results.push_back(both(step.parameters.back(), call(Op::logical_not, image(stop))));
    step.effects = state_.effects;
    return {step, is_uniform && mask() ? both(for_any_item(mask()), for_any_item(goes_on))
                                       : for_any_item(both(mask(), goes_on))};
  }

  const Program& program_;
  const Analysis analysis_;
  const Shape& range_;
  std::unordered_set<const Node*> used_;
  ByNode<Formula> values_;
  State state_;
  std::vector<Level> levels_;
  ItemBox box_ = whole_box(program_.grid);
  std::map<ArrayId, std::size_t> declared_at_;  ///< how many levels were open
};

}  // namespace

Function vectorised(const Program& program) { return Vectoriser(program).run(); }

}  // namespace weft::detail::portable
