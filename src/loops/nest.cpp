// Questions about a loop nest, and the rewrites of its loops.
#include "loops/nest.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/number.hpp"
#include "codegen/spelling.hpp"

namespace weft::detail {
namespace {

template <class NestType, class Visit>
void for_each_form(NestType& nest, const Visit& visit) {
  visit(nest.write.offset);
  for (auto& output : nest.outputs) visit(output.access.offset);
  for (auto& read : nest.reads) visit(read.offset);
  for (auto& index : nest.indices) visit(index);
  for (auto& counter : nest.derived) visit(counter.of);
}

/// The address or index that the instruction computes, if any.
const Linear* form_of(const Nest& nest, const Instruction& instruction) {
  using Form = Instruction::Form;
  if (instruction.form == Form::load) return &nest.reads[instruction.slot].offset;
  const bool is_index = instruction.form == Form::index || instruction.form == Form::negative;
  return is_index ? &nest.indices[instruction.slot] : nullptr;
}

/// Where terms cancelled, as in the reshape of a dense array, a counter must not block a merge.
void clear_unused_counters(Nest& nest) {
  std::vector<bool> used(nest.derived.size());
  const auto mark = [&](const Linear& form) {
    for (std::size_t i = 0; i < form.derived.size(); ++i) used[i] = used[i] || form.derived[i] != 0;
  };
  for (const Access& read : nest.reads) mark(read.offset);
  for (const Linear& index : nest.indices) mark(index);
  for (std::size_t i = used.size(); i-- > 0;) {
    if (used[i]) mark(nest.derived[i].of);
    else nest.derived[i].of = {0, std::vector<std::int64_t>(nest.rank()), {}};
  }
}

/// Appends the loops of `[first, end)` that turn more than once, the longest stride first. Loops
/// along which the guide does not move keep their place.
void append_sorted(const Nest& nest, const Linear& guide, int first, int end, Axes& order) {
  const std::size_t start = order.size();
  const auto stride = [&](std::size_t i) { return std::abs(guide.loops[order[i]]); };
  for (int loop = first; loop < end; ++loop) {
    if (nest.extents[loop] == 1 && (loop + 1 < end || order.size() > start)) continue;
    order.push_back(loop);
    for (std::size_t moving = order.size() - 1, i = moving; i-- > start && stride(moving) != 0;) {
      if (stride(i) == 0) continue;
      if (stride(i) >= stride(moving)) break;
      std::swap(order[i], order[moving]);
      moving = i;
    }
  }
}

bool runs_on(const Nest& nest, int outer) {
  bool joins = true;
  for_each_form(nest, [&](const Linear& form) {
    joins = joins && form.loops[outer] == form.loops[outer + 1] * nest.extents[outer + 1];
  });
  return joins;
}

void remove_loop(Nest& nest, int loop) {
  Axes order;
  for (int i = 0; i < nest.rank(); ++i) {
    if (i != loop) order.push_back(i);
  }
  nest.reorder(order);
  if (loop < nest.kept) --nest.kept;
}

}  // namespace

Linear& Linear::add(const Linear& other, std::int64_t factor) {
  constant += factor * other.constant;
  for (std::size_t i = 0; i < other.loops.size(); ++i) loops[i] += factor * other.loops[i];
  derived.resize(std::max(derived.size(), other.derived.size()));
  for (std::size_t i = 0; i < other.derived.size(); ++i) derived[i] += factor * other.derived[i];
  while (!derived.empty() && derived.back() == 0) derived.pop_back();
  return *this;
}

std::int64_t Nest::count(int first_loop, int end_loop) const {
  std::int64_t product = 1;
  for (int loop = first_loop; loop < end_loop; ++loop) product *= extents[loop];
  return product;
}

std::pair<std::int64_t, std::int64_t> Nest::range_of(const Linear& form) const {
  std::int64_t low = form.constant, high = form.constant;
  const auto add_term = [&](std::int64_t reach) { (reach < 0 ? low : high) += reach; };
  for (int loop = 0; loop < rank(); ++loop) add_term(form.loops[loop] * (extents[loop] - 1));
  for (std::size_t i = 0; i < form.derived.size(); ++i)
    add_term(form.derived[i] * derived[i].largest);
  return {low, high};
}

bool Nest::varies_along(const Linear& form, int loop) const {
  std::vector<bool> varies;
  const auto test = [&](const Linear& linear) {
    bool found = linear.loops[loop] != 0;
    for (std::size_t i = 0; i < linear.derived.size(); ++i)
      found = found || (linear.derived[i] != 0 && varies[i]);
    return found;
  };
  std::vector<bool> values;  // of the instructions, as far as a chosen counter has needed them
  for (std::size_t i = 0; i < form.derived.size(); ++i) {
    const bool is_chosen = derived[i].form == Derived::Form::chosen;
    while (is_chosen && std::ssize(values) <= derived[i].bound) {
      const Instruction& instruction = program[values.size()];
      const Linear* own = form_of(*this, instruction);
      values.push_back(
          (own != nullptr && test(*own)) ||
          std::ranges::any_of(instruction.operands, [&](std::size_t k) { return values[k]; }));
    }
    varies.push_back(is_chosen ? values[derived[i].bound] : test(derived[i].of));
  }
  return test(form);
}

bool Nest::is_contiguous(const Access& access, int loop) const {
  Linear rest = access.offset;
  rest.loops[loop] -= ir::parts_of(access.type);
  return !varies_along(rest, loop);
}

bool Nest::is_narrow() const {
  // The margin covers the items of a last group that lie beyond the range.
  constexpr double limit = 0x1p31 - 0x1p24;
  bool narrow = static_cast<double>(std::max(count(0, kept), count(kept, rank()))) < limit;
  const auto check = [&](const Linear& form, std::int64_t constant) {
    const auto span = [](std::int64_t coefficient, std::int64_t largest) {
      return std::fabs(static_cast<double>(coefficient)) *
             static_cast<double>(std::max<std::int64_t>(largest, 1));
    };
    double reach = span(constant, 1);
    for (int loop = 0; loop < rank(); ++loop) reach += span(form.loops[loop], extents[loop] - 1);
    for (std::size_t i = 0; i < form.derived.size(); ++i)
      reach += span(form.derived[i], derived[i].largest);
    narrow = narrow && reach < limit;
  };
  check(write.offset, 0);  // an access's constant goes into its pointer
  for (const Output& output : outputs) check(output.access.offset, 0);
  for (const Access& read : reads) check(read.offset, 0);
  for (const Linear& index : indices) check(index, index.constant);
  for (const Derived& counter : derived)
    check(counter.of, std::abs(counter.of.constant) + counter.bound);
  return narrow;
}

int Nest::cost() const {
  int total = 4 * static_cast<int>(derived.size());
  for (const Instruction& instruction : program) {
    if (instruction.form == Instruction::Form::search ||
        instruction.form == Instruction::Form::draw)
      total += 40;
    total += instruction.form == Instruction::Form::apply
                 ? ir::cost_of(instruction.op, program[instruction.operands.back()].type)
                 : ir::parts_of(instruction.form == Instruction::Form::load ? instruction.type
                                                                            : Type::u8);
  }
  return total;
}

const Access& Nest::main_read() const {
  const auto bytes = [&](const Access& access) {
    double total = size_of(access.type);
    for (int loop = 0; loop < rank(); ++loop) {
      if (varies_along(access.offset, loop)) total *= static_cast<double>(extents[loop]);
    }
    return total;
  };
  return reads.empty() ? write : *std::ranges::max_element(reads, {}, bytes);
}

std::optional<std::int64_t> Nest::stride_along(const Access& access, int loop) const {
  if (extents[loop] == 1 || !varies_along(access.offset, loop)) return std::nullopt;
  std::int64_t stride = access.offset.loops[loop];
  // Through a derived counter, as in a padded or gathered array, the stride is that counter's.
  for (std::size_t i = 0; stride == 0 && i < access.offset.derived.size(); ++i) {
    Linear alone{0, std::vector<std::int64_t>(rank()), std::vector<std::int64_t>(i)};
    alone.derived.push_back(1);
    if (varies_along(alone, loop)) stride = access.offset.derived[i];
  }
  return std::abs(stride);
}

std::optional<int> Nest::fastest_loop(const Access& access) const {
  std::optional<int> fastest;
  std::int64_t shortest = INT64_MAX;
  for (int loop = 0; loop < rank(); ++loop) {
    const std::optional<std::int64_t> stride = stride_along(access, loop);
    if (!stride || *stride > shortest) continue;
    shortest = *stride;
    fastest = loop;
  }
  return fastest;
}

void Nest::reorder(const Axes& order) {
  const auto pick = [&](auto& list) {
    const auto old = list;
    list.resize(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) list[i] = old[order[i]];
  };
  pick(extents);
  for_each_form(*this, [&](Linear& form) { pick(form.loops); });
}

void simplify(Nest& nest) {
  clear_unused_counters(nest);
  const Linear& guide =
      nest.reduction || !nest.stages.empty() ? nest.main_read().offset : nest.write.offset;
  Axes order;
  append_sorted(nest, guide, 0, nest.kept, order);
  const int kept = order.rank();
  append_sorted(nest, guide, nest.kept, nest.rank(), order);
  nest.reorder(order);
  nest.kept = kept;
  for (int outer = nest.rank() - 2; outer >= 0; --outer) {
    if (outer + 1 != nest.kept) merge_if_possible(nest, outer);
  }
}

void make_stage_the_reduction(Nest& nest) {
  const Stage stage = std::exchange(nest.stages, {}).front();
  std::tie(nest.reduction, nest.term, nest.position) =
      std::tie(stage.reduction, stage.term, stage.position);
  const Output& total = *std::ranges::find(nest.outputs, true, &Output::is_per_row);
  nest.write = total.access;
  nest.result = total.instruction;
}

void merge_if_possible(Nest& nest, int outer) {
  if (nest.extents[outer] != 1 && !runs_on(nest, outer)) return;
  nest.extents[outer + 1] *= nest.extents[outer];
  remove_loop(nest, outer);
}

std::vector<std::size_t> expose_transpose(Nest& nest) {
  constexpr std::int64_t shortest_edge = 16;
  const int inner = nest.rank() - 1;
  std::vector<std::size_t> reads;
  int across = inner;
  for (std::size_t i = 0; i < nest.reads.size() && nest.extents[inner] >= shortest_edge; ++i) {
    const int fastest = nest.fastest_loop(nest.reads[i]).value_or(inner);
    if (fastest == inner || nest.extents[fastest] < shortest_edge ||
        !nest.varies_along(nest.reads[i].offset, inner))
      continue;
    if (reads.empty()) across = fastest;
    if (fastest == across) reads.push_back(i);
  }
  if (reads.empty()) return reads;
  Axes order = natural_order(nest.rank());
  std::rotate(&order[across], &order[across + 1], &order[inner]);
  nest.reorder(order);
  return reads;
}

}  // namespace weft::detail
