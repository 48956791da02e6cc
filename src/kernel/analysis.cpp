// Interval arithmetic, linear forms of indices, and the spread of "differs between items".
#include "kernel/analysis.hpp"

#include <algorithm>
#include <cmath>

#include "graph/term.hpp"

namespace weft::detail::portable {
namespace {

using Interval = Analysis::Interval;
using Linear = Analysis::Linear;

/// Indices of 64 bits are taken not to wrap, so their type sets no bound.
Interval range_of_type(Type type) {
  if (type == Type::b8) return {0, 1};
  const double size = size_of(type) == 8 ? INFINITY : std::ldexp(1, 8 * size_of(type));
  return is_signed(type) ? Interval{-size / 2, size / 2 - 1} : Interval{0, size - 1};
}

Interval product_range(const Interval& a, const Interval& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Linear combined(Linear sum, const Linear& more, double factor) {
  sum.constant += factor * more.constant;
  for (const auto& [value, multiple] : more.terms) {
    sum.terms[value] += factor * multiple;
    if (sum.terms[value] == 0) sum.terms.erase(value);
  }
  return sum;
}

}  // namespace

Formula unconverted(Formula value) {
  while (value->as<node::Convert>() != nullptr && kind_of(value->type) == Kind::integer &&
         kind_of(value->operands[0]->type) == Kind::integer && size_of(value->type) >= 4)
    value = value->operands[0];
  return value;
}

Analysis::Analysis(const Program& program, Among among)
    : program_(program),
      is_written_(program.written()),
      accesses_(program.arrays.size()),
      array_varies_(program.arrays.size()) {
  const Grid& grid = program.grid;
  const Shape items = grid.items();
  const auto below = [](std::int64_t extent) {
    return Interval{0, static_cast<double>(extent - 1)};
  };
  for (int axis = 0; axis < items.rank(); ++axis) {
    ranges_[grid.index[axis].get()] = below(items[axis]);
    const bool differs = (among == Among::group || axis + 1 == items.rank()) &&
                         (!grid.has_groups() || grid.group[axis] > 1);
    if (differs) varying_.insert(grid.index[axis].get());
    if (!grid.has_groups()) continue;
    ranges_[grid.group_index[axis].get()] = below(items[axis] / grid.group[axis]);
    ranges_[grid.local_index[axis].get()] = below(grid.group[axis]);
    if (differs) varying_.insert(grid.local_index[axis].get());
  }
  Statements loops;
  survey(program.body, loops);
  for (ArrayId id = 0; id < accesses_.size(); ++id)
    array_varies_[id] = is_written_[id] && program.arrays[id].space == Array::Space::operand;
  while (spread_variation(program.body, false)) {
  }
}

void Analysis::survey(const Block& block, Statements& loops) {
  for (const Statement& it : block) {
    loops_[&it] = loops;
    if (it.has_access()) accesses_[it.access.array].push_back(&it);
    const bool is_loop = it.code == Statement::Code::loop;
    if (is_loop) loops.push_back(&it);
    if (it.value) loop_depths_[it.value.get()] = loops.size();
    if (is_loop) {
      const Formula& count = it.operands[0];
      ranges_[it.value.get()] = {0, count ? std::max(range_of(*count).high - 1, 0.0) : INFINITY};
    } else if (it.code == Statement::Code::compute && kind_of(it.value->type) == Kind::integer) {
      const Interval found = computed_range(*it.value), limits = range_of_type(it.value->type);
      if (found.low >= limits.low && found.high <= limits.high) ranges_[it.value.get()] = found;
      else may_wrap_.insert(it.value.get());
    }
    if (it.code == Statement::Code::branch) {
      for (const Block* side : {&it.body, &it.otherwise})
        for_each_in(*side, [&](const Statement& inner) { conditional_.insert(&inner); });
    }
    survey(it.body, loops);
    survey(it.otherwise, loops);
    if (is_loop) loops.pop_back();
  }
}

Interval Analysis::range_of(const Node& value) const {
  if (const auto known = ranges_.find(&value); known != ranges_.end()) return known->second;
  if (const std::optional<std::int64_t> number = integer_of({Formula(), &value}))
    return {static_cast<double>(*number), static_cast<double>(*number)};
  return range_of_type(value.type);
}

Interval Analysis::computed_range(const Node& value) const {
  const Formulas& in = value.operands;
  const Interval any = range_of_type(value.type);
  if (kind_of(in.back()->type) > Kind::integer) return any;
  const Interval a = range_of(*in.front()), b = range_of(*in.back());
  if (value.as<node::Convert>() != nullptr) return a;
  const auto* apply = value.as<node::Apply>();
  if (apply == nullptr) return any;
  switch (apply->op) {
    case Op::add: return {a.low + b.low, a.high + b.high};
    case Op::subtract: return {a.low - b.high, a.high - b.low};
    case Op::negative: return {-a.high, -a.low};
    case Op::multiply: return product_range(a, b);
    case Op::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::where:
      return {std::min(range_of(*in[1]).low, b.low), std::max(range_of(*in[1]).high, b.high)};
    case Op::bitwise_and: return b.low >= 0 ? Interval{0, b.high} : any;
    case Op::mod: return b.low > 0 ? Interval{0, b.high - 1} : any;
    case Op::fmod: return b.low > 0 ? Interval{a.low >= 0 ? 0 : 1 - b.high, b.high - 1} : any;
    case Op::divide:
    case Op::floor_divide:
      if (b.low <= 0) return any;
      return {std::floor(std::min(a.low, 0.0) / b.low), std::floor(std::max(a.high, 0.0) / b.low)};
    default: return any;
  }
}

Linear Analysis::linear(const Formula& value) const {
  if (const auto known = linear_forms_.find(value); known != linear_forms_.end())
    return known->second;
  Linear found = computed_linear(value);
  return linear_forms_[value] = std::move(found);
}

Linear Analysis::computed_linear(const Formula& value) const {
  if (const std::optional<std::int64_t> number = integer_of(value))
    return {{}, static_cast<double>(*number)};
  const Grid& grid = program_.grid;
  for (int axis = 0; axis < grid.group.rank(); ++axis) {
    if (value == grid.local_index[axis] && grid.group[axis] == 1) return {};
    if (value != grid.index[axis]) continue;
    if (grid.group[axis] == 1) return {{{grid.group_index[axis].get(), 1}}};
    return {{{grid.group_index[axis].get(), static_cast<double>(grid.group[axis])},
             {grid.local_index[axis].get(), 1}}};
  }
  const Formulas& in = value->operands;
  if (!in.empty() && kind_of(in[0]->type) == Kind::integer && !may_wrap_.contains(value.get())) {
    if (value->as<node::Convert>() != nullptr) return linear(in[0]);
    if (is_apply(value, Op::add)) return combined(linear(in[0]), linear(in[1]), 1);
    if (is_apply(value, Op::subtract)) return combined(linear(in[0]), linear(in[1]), -1);
    for (int i = 0; i < 2 && is_apply(value, Op::multiply); ++i) {
      if (const std::optional<std::int64_t> factor = integer_of(in[i]))
        return combined({}, linear(in[1 - i]), static_cast<double>(*factor));
    }
  }
  return {{{value.get(), 1}}};
}

bool Analysis::is_always_inside(const Access& access) const {
  return std::ranges::equal(access.indices, program_.arrays[access.array].shape,
                            [&](const Formula& index, std::int64_t extent) {
                              const Interval range = range_of(*index);
                              return range.low >= 0 && range.high < static_cast<double>(extent);
                            });
}

double Analysis::certain_runs(const Statement& access) const {
  if (conditional_.contains(&access) || !is_always_inside(access.access)) return 0;
  auto runs = static_cast<double>(count_of(program_.grid.items()));
  for (const Statement* loop : loops_around(access)) {
    const Formula &count = loop->operands[0], &stop = loop->operands[1];
    runs *=
        stop ? 0 : static_cast<double>(std::max<std::int64_t>(integer_of(count).value_or(0), 0));
  }
  return runs;
}

bool Analysis::is_invariant(const Formula& value, const Statement& loop) const {
  const auto depth = loop_depths_.find(value.get());
  return depth == loop_depths_.end() || depth->second <= loops_around(loop).size();
}

// An index that advances with the counter leaves its array after so many iterations.
Analysis::Iterations Analysis::iterations_of(const Statement& loop) const {
  Iterations found{range_of(*loop.value).high + 1, true};
  for (const Statement& it : loop.body) {
    for (std::size_t axis = 0; it.access.is_checked && axis < it.access.indices.size(); ++axis) {
      Linear index = linear(it.access.indices[axis]);
      const auto is_fixed = [&](const auto& term) {
        return is_invariant({Formula(), term.first}, loop);
      };
      const auto extent = static_cast<double>(program_.arrays[it.access.array].shape[axis]);
      if (index.terms.erase(loop.value.get()) > 0 && std::ranges::all_of(index.terms, is_fixed) &&
          extent < found.most)
        found = {std::max(extent, 1.0), false};
    }
  }
  return found;
}

/// Returns whether anything new was found to vary.
bool Analysis::spread_variation(const Block& block, bool is_divergent) {
  using Code = Statement::Code;
  bool is_new = false;
  for (const Statement& it : block) {
    if (is_divergent) divergent_.insert(&it);
    const bool differs =
        !std::ranges::all_of(it.inputs(), [&](const Formula& input) { return is_uniform(input); });
    const ArrayId array = it.access.array;
    const bool gives_differing = differs || it.code == Code::atomic || it.code == Code::shuffle ||
                                 it.code == Code::ballot || (it.reads() && array_varies_[array]);
    if (it.value && gives_differing) is_new |= varying_.insert(it.value.get()).second;
    if (it.writes() && program_.arrays[array].space == Array::Space::item &&
        (differs || is_divergent) && !array_varies_[array])
      is_new = array_varies_[array] = true;
    is_new |= spread_variation(it.body, is_divergent || differs);
    is_new |= spread_variation(it.otherwise, is_divergent || differs);
  }
  return is_new;
}

bool Analysis::is_lane(const Formula& value) const {
  const Grid& grid = program_.grid;
  const Formula masked = unconverted(value);
  return is_apply(masked, Op::bitwise_and) &&
         integer_of(masked->operands[1]) == grid.subgroup_width - 1 &&
         linear(masked->operands[0]) == linear(raveled(grid.local_index, grid.group));
}

/// The positions that tell apart the items which share the array.
Formulas Analysis::positions_for(ArrayId array) const {
  const Grid& grid = program_.grid;
  const Array::Space space = program_.arrays[array].space;
  if (space == Array::Space::item) return {};
  if (!grid.has_groups()) return grid.index;
  Formulas positions = grid.local_index;
  if (space == Array::Space::operand)
    positions.insert(positions.end(), grid.group_index.begin(), grid.group_index.end());
  return positions;
}

/// Whether the element that any of the accesses names determines the unknown values. One is
/// determined by an index in which its multiple exceeds the spread of the undetermined terms.
bool Analysis::determines(const Statements& accesses, Formulas unknown) const {
  if (accesses.empty()) return true;
  std::vector<const Node*> known;
  const auto is_fixed_by = [&](const Formula& value, std::size_t axis) {
    std::optional<std::map<const Node*, double>> common;
    Interval spread{INFINITY, -INFINITY};
    for (const Statement* it : accesses) {
      const Linear index = linear(it->access.indices[axis]);
      std::map<const Node*, double> own;
      Interval rest{index.constant, index.constant};
      for (const auto& [term, multiple] : index.terms) {
        const Interval part = product_range(range_of(*term), {multiple, multiple});
        if (term == value.get() || std::ranges::count(known, term) > 0) own[term] = multiple;
        else rest = {rest.low + part.low, rest.high + part.high};
      }
      if (!own.contains(value.get()) || own != common.value_or(own)) return false;
      common = own;
      spread = {std::min(spread.low, rest.low), std::max(spread.high, rest.high)};
    }
    return common && spread.high - spread.low < std::abs(common->at(value.get()));
  };
  const auto is_determined = [&](const Formula& value) {
    bool found = range_of(*value).low == range_of(*value).high;
    for (std::size_t axis = 0; axis < accesses[0]->access.indices.size(); ++axis)
      found = found || is_fixed_by(value, axis);
    if (found) known.push_back(value.get());
    return found;
  };
  while (std::erase_if(unknown, is_determined) > 0) {
  }
  return unknown.empty();
}

bool Analysis::is_owned(ArrayId array) const {
  return determines(accesses_[array], positions_for(array));
}

bool Analysis::touch_once(const Statements& accesses) const {
  const auto are_apart = [&](const Access& a, const Access& b) {
    bool apart = a.offset != b.offset;
    for (std::size_t axis = 0; axis < a.indices.size(); ++axis) {
      const Interval x = range_of(*a.indices[axis]), y = range_of(*b.indices[axis]);
      apart = apart || x.high < y.low || y.high < x.low;
    }
    return apart;
  };
  return std::ranges::all_of(accesses, [&](const Statement* it) {
    Formulas unknown = positions_for(it->access.array);
    for (const Statement* loop : loops_around(*it)) unknown.push_back(loop->value);
    return determines({it}, unknown) && std::ranges::all_of(accesses, [&](const Statement* other) {
             return other == it || are_apart(it->access, other->access);
           });
  });
}

bool Analysis::is_elementwise(ArrayId array) const {
  const Grid& grid = program_.grid;
  const auto is_own = [&](const Formula& index, const Formula& position) {
    return linear(index) == linear(position);
  };
  return program_.arrays[array].space == Array::Space::operand &&
         program_.arrays[array].shape == grid.range &&
         std::ranges::all_of(accesses_[array], [&](const Statement* it) {
           // Without a guard, the items beyond the range must report their indices.
           return std::ranges::equal(it->access.indices, grid.index, is_own) &&
                  (grid.items() == grid.range || conditional_.contains(it));
         });
}

}  // namespace weft::detail::portable
