// Rewrites nests that would transpose or scan the same elements many times.
#include "loops/gpu/broadcasts.hpp"

#include <algorithm>

#include "codegen/number.hpp"
#include "core/shapes.hpp"
#include "loops/gpu/choose_tile.hpp"

namespace weft::detail {
namespace {

/// A new temporary with an element for each point of `extents`, laid out in the order of `loops`.
Access temporary_for(Type type, const Shape& extents, const Axes& loops, Plan& plan) {
  Access access{plan.add_temporary(count_of(extents) * size_of(type)),
                type,
                {0, std::vector<std::int64_t>(extents.size()), {}}};
  for (std::int64_t stride = ir::parts_of(type); const std::int64_t loop : loops) {
    if (extents[loop] > 1)
      access.offset.loops[loop] = std::exchange(stride, stride * extents[loop]);
  }
  return access;
}

Nest copy_nest(const Shape& extents, const Access& from, const Access& to) {
  Nest nest;
  nest.extents = extents;
  nest.kept = nest.rank();
  nest.reads = {from};
  nest.program = {{Instruction::Form::load, from.type}};
  nest.outputs = {{to, 0}};
  return nest;
}

/// Adds a nest that copies the distinct elements of a read into a temporary, in the order of
/// `loops`, and makes the read use that.
void reorder_first(Access& read, const Nest& nest, const Axes& loops, std::vector<Nest>& nests,
                   Plan& plan) {
  Shape extents = nest.extents;
  for (int loop = 0; loop < nest.rank(); ++loop) {
    if (!nest.varies_along(read.offset, loop)) extents[loop] = 1;
  }
  const Access copy = temporary_for(read.type, extents, loops, plan);
  nests.push_back(copy_nest(extents, std::exchange(read, copy), copy));
}

/// Transposes the narrow operands that are broadcast once, beforehand.
std::vector<Nest> transpose_once(Nest nest, const Target& target, Plan& plan) {
  constexpr std::int64_t min_repeats = 3;  // with fewer, the extra traffic outweighs the gain
  // A formula may take this much temporary memory, plus an element for every eighth point.
  constexpr std::int64_t free_bytes = 32 << 20;
  const Access lead = nest.reductions.empty() ? nest.main_write() : nest.main_read();
  const TransposeChoice transposes(nest, lead, target.group_local_bytes());
  std::vector<Access*> repeated;
  std::vector<std::int64_t> still_transposed;  // their fastest loops
  for (const std::size_t load : transposes.loads()) {
    Access& read = nest.reads[nest.program[load].slot];
    const AccessOrder order(nest, read);
    const std::int64_t count = order.points_in(nest.extents);
    if (order.bytes < 4 && min_repeats * count <= nest.point_count() &&
        count <= free_bytes / order.bytes + nest.point_count() / 8)
      repeated.push_back(&read);
    else still_transposed.push_back(order.loops[0]);
  }
  std::vector<Nest> nests;
  for (Access* read : repeated) {
    if (std::ranges::count(still_transposed, nest.fastest_loop(*read)) == 0)
      reorder_first(*read, nest, transposes.orders()[0].loops, nests, plan);
  }
  nests.push_back(std::move(nest));
  return nests;
}

/// A scan that transposes has small tiles. If its source is far smaller than its result, it costs
/// less to transpose that beforehand.
std::vector<Nest> transpose_before_scan(Nest nest, Plan& plan) {
  constexpr std::int64_t min_ratio = 4;
  const AccessOrder write(nest, nest.main_write());
  std::vector<Nest> nests;
  for (Access& read : nest.reads) {
    const AccessOrder order(nest, read);
    if (min_ratio * order.bytes * order.points_in(nest.extents) <=
            write.bytes * nest.point_count() &&
        is_uncoalesced(order, write, nest.extents))
      reorder_first(read, nest, write.loops, nests, plan);
  }
  nests.push_back(std::move(nest));
  return nests;
}

bool terms_vary_along(const Nest& nest, int loop) {
  const auto varies = [&](const Linear& form) { return nest.varies_along(form, loop); };
  return std::ranges::any_of(nest.reads, varies, &Access::offset) ||
         std::ranges::any_of(nest.indices, varies);
}

/// Whether it is an inclusive running sum.
bool is_running_sum(const Nest& nest, const NestScan& scan) {
  const Instruction& sum = nest.program[scan.operation];
  const auto is_side = [&](std::size_t i) {
    return nest.program[i].form == Instruction::Form::side;
  };
  return sum.form == Instruction::Form::apply && sum.op == Op::add &&
         std::ranges::all_of(sum.operands, is_side) && sum.operands[0] != sum.operands[1] &&
         !scan.start && !scan.exclusive &&
         (kind_of(sum.type) == Kind::integer || real_type(sum.type) == Type::f64);
}

/// The running sums of a term that does not change are its multiples.
void multiply_instead(Nest& nest, Type total) {
  const auto add = [&](Instruction instruction) {
    nest.program.push_back(std::move(instruction));
    return nest.program.size() - 1;
  };
  const auto converted = [&](std::size_t value, Type type) {
    return add({.form = Instruction::Form::convert, .type = type, .operands = {value}});
  };
  nest.indices.push_back({1, std::vector<std::int64_t>(nest.rank()), {}});
  nest.indices.back().loops.back() = 1;
  const Type real = real_type(total);
  const std::size_t count = add({Instruction::Form::index, real, nest.indices.size() - 1});
  Output& output = nest.outputs[0];
  const std::size_t term = converted(output.value, total);
  const auto multiple = [&](std::size_t value) {
    return add({Instruction::Form::apply, real, 0, Op::multiply, {value, count}});
  };
  // A complex product would turn an infinite part into a NaN in the other.
  const auto part = [&](Op op) {
    return multiple(add({Instruction::Form::apply, real, 0, op, {term}}));
  };
  const std::size_t product = is_complex(total) ? add({Instruction::Form::apply,
                                                       total,
                                                       0,
                                                       Op::make_complex,
                                                       {part(Op::real), part(Op::imag)}})
                                                : multiple(term);
  output.value = converted(product, output.access.type);
  nest.scan.reset();
  nest.kept = nest.rank();
}

/// Scans one of each set of equal rows, and copies the results to the others.
std::vector<Nest> scan_once(Nest nest, Plan& plan) {
  // Short rows of wide elements keep up with memory anyway. Totals of narrow ones are converted.
  constexpr std::int64_t short_row = 64;
  const Access write = nest.main_write();
  const bool is_narrow = size_of(write.type) < 4;
  const std::int64_t min_repeats = is_narrow ? 3 : 4;
  const Shape whole = nest.extents;
  Shape distinct = whole;
  for (int loop = 0; loop < nest.kept; ++loop) {
    if (!terms_vary_along(nest, loop)) distinct[loop] = 1;
  }
  if (min_repeats * count_of(distinct) > count_of(whole) ||
      (!is_narrow && whole.back() <= short_row))
    return transpose_before_scan(std::move(nest), plan);
  const Access results = temporary_for(write.type, distinct, AccessOrder(nest, write).loops, plan);
  nest.extents = distinct;
  nest.outputs[0].access = results;
  return {std::move(nest), copy_nest(whole, results, write)};
}

}  // namespace

std::vector<Nest> factor_out_broadcasts(Nest nest, const Target& target, Plan& plan) {
  constexpr std::int64_t min_waves = 16;  // of one point for each item, to repay another launch
  if (!target.has_groups() || !nest.derived.empty() || nest.scatter || nest.is_fusion ||
      nest.point_count() < min_waves * group_items * target.parallel_groups)
    return {std::move(nest)};

  if (nest.scan && is_running_sum(nest, *nest.scan) && !terms_vary_along(nest, nest.kept)) {
    multiply_instead(nest, nest.program[nest.scan->operation].type);
    simplify(nest);
  }
  std::vector<Nest> nests =
      nest.scan ? scan_once(std::move(nest), plan) : transpose_once(std::move(nest), target, plan);
  for (Nest& part : nests) {
    if (nests.size() > 1) simplify(part);
  }
  return nests;
}

}  // namespace weft::detail
