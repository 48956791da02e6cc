// Analyses and rewrites of a loop nest.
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

/// A derived counter whose uses cancelled out, as in the reshape of a dense array, must not keep
/// loops from being coalesced.
void clear_unused_counters(Nest& nest) {
  std::vector<bool> used(nest.derived.size());
  const auto mark = [&](const Linear& form) {
    for (std::size_t i = 0; i < form.derived.size(); ++i) used[i] = used[i] || form.derived[i] != 0;
  };
  for (const Output& output : nest.outputs) mark(output.access.offset);
  for (const Access& read : nest.reads) mark(read.offset);
  for (const Linear& index : nest.indices) mark(index);
  for (std::size_t i = used.size(); i-- > 0;) {
    if (used[i]) mark(nest.derived[i].of);
    else nest.derived[i].of = {0, std::vector<std::int64_t>(nest.rank()), {}};
  }
}

/// Appends the loops of `[first, end)` that have more than one iteration, by descending stride of
/// `guide`. Loops along which the guide is constant keep their place.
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

bool can_coalesce(const Nest& nest, int outer) {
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

/// A map can run in either direction, and narrow elements need vector stores, which go forward.
void make_narrow_write_ascend(Nest& nest) {
  const int inner = nest.rank() - 1;
  const Access& write = nest.main_write();
  if (nest.kept < nest.rank() || !nest.derived.empty() || size_of(write.type) >= 4 ||
      write.offset.loops[inner] >= 0)
    return;
  for_each_form(nest, [&](Linear& form) {
    form.constant += form.loops[inner] * (nest.extents[inner] - 1);
    form.loops[inner] = -form.loops[inner];
  });
}

/// The stride between the rows of a nest that has only one must not rule out vector loads.
void align_single_row(Nest& nest) {
  if (nest.reductions.empty() || nest.row_count() > 1) return;
  for (Access& read : nest.reads) read.offset.loops[0] = 0;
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
  std::vector<bool> values;  // whether each instruction varies; filled in on demand
  for (std::size_t i = 0; i < form.derived.size(); ++i) {
    const bool is_indirect = derived[i].form == Derived::Form::indirect;
    while (is_indirect && std::ssize(values) <= derived[i].bound) {
      const Instruction& instruction = program[values.size()];
      const Linear* own = form_of(*this, instruction);
      values.push_back(
          (own != nullptr && test(*own)) ||
          std::ranges::any_of(instruction.operands, [&](std::size_t k) { return values[k]; }));
    }
    varies.push_back(is_indirect ? values[derived[i].bound] : test(derived[i].of));
  }
  return test(form);
}

bool Nest::is_contiguous(const Access& access, int loop) const {
  Linear rest = access.offset;
  rest.loops[loop] -= ir::parts_of(access.type);
  return !varies_along(rest, loop);
}

bool Nest::fits_32_bits() const {
  // The margin covers the items of a last group that lie beyond the range.
  constexpr double limit = 0x1p31 - 0x1p24;
  bool narrow = static_cast<double>(std::max(row_count(), row_length())) < limit;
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
  // An access's constant is added to its pointer, so it need not fit.
  for (const Output& output : outputs) check(output.access.offset, 0);
  for (const Access& read : reads) check(read.offset, 0);
  for (const Linear& index : indices) check(index, index.constant);
  for (const Derived& counter : derived)
    check(counter.of, std::abs(counter.of.constant) + counter.bound);
  return narrow;
}

int Nest::cost() const {
  constexpr int per_counter = 4;  // a division by multiplying, or a clamp
  int total = per_counter * static_cast<int>(derived.size());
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

std::vector<std::span<const NestReduction>> Nest::independent_reductions() const {
  constexpr std::size_t max_run = 8;  // each keeps its total in registers during the sweep
  std::vector<std::size_t> needed(program.size());  // how many reductions must have finished
  for (std::size_t i = 0; i < reductions.size(); ++i) needed[reductions[i].result] = i + 1;
  for (std::size_t i = 0; i < program.size(); ++i) {
    for (const std::size_t operand : program[i].operands)
      needed[i] = std::max(needed[i], needed[operand]);
  }
  std::vector<std::span<const NestReduction>> runs;
  for (std::size_t first = 0, end = 0; first < reductions.size(); first = end) {
    while (end < std::min(reductions.size(), first + max_run) &&
           needed[reductions[end].term] <= first)
      ++end;
    runs.emplace_back(&reductions[first], end - first);
  }
  return runs;
}

const Output& Nest::main_output() const {
  if (reductions.empty() || has_fused_rows) return outputs.back();
  return *std::ranges::find(outputs, true, &Output::is_per_row);
}

const Access& Nest::main_read() const {
  const auto bytes = [&](const Access& access) {
    double total = size_of(access.type);
    for (int loop = 0; loop < rank(); ++loop) {
      if (varies_along(access.offset, loop)) total *= static_cast<double>(extents[loop]);
    }
    return total;
  };
  return reads.empty() ? main_write() : *std::ranges::max_element(reads, {}, bytes);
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
  const Linear& guide = (nest.reductions.empty() ? nest.main_write() : nest.main_read()).offset;
  Axes order;
  append_sorted(nest, guide, 0, nest.kept, order);
  const int kept = order.rank();
  append_sorted(nest, guide, nest.kept, nest.rank(), order);
  nest.reorder(order);
  nest.kept = kept;
  for (int outer = nest.rank() - 2; outer >= 0; --outer) {
    if (outer + 1 != nest.kept) coalesce_if_possible(nest, outer);
  }
  make_narrow_write_ascend(nest);
  align_single_row(nest);
}

void coalesce_if_possible(Nest& nest, int outer) {
  if (nest.extents[outer] != 1 && !can_coalesce(nest, outer)) return;
  nest.extents[outer + 1] *= nest.extents[outer];
  remove_loop(nest, outer);
}

Nest copy_of_words(Nest nest) {
  nest.extents.push_back(ir::parts_of(nest.reads[0].type));
  ++nest.kept;
  for (Access* access : {&nest.outputs[0].access, nest.reads.data()}) {
    access->type = nest.program[0].type = ir::memory_type(access->type);
    access->offset.loops.push_back(1);
  }
  simplify(nest);
  return nest;
}

}  // namespace weft::detail
