// The arithmetic of scans, and the choice of a schedule.
#include "loops/scanner.hpp"

#include <algorithm>

#include "loops/schedules.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

Scanner::Scanner(const Nest& nest, NestWriter& out)
    : nest_(nest),
      scan_(nest.scan.value_or(NestScan{})),
      out_(out),
      type_(nest.program[scan_.operation].type) {}

Number Scanner::combine(const Number& left, const Number& right) {
  NestWriter::Given sides;
  for (std::size_t i = 0; i < nest_.program.size(); ++i) {
    if (nest_.program[i].form == Instruction::Form::side)
      sides[i] = nest_.program[i].slot == 0 ? left : right;
  }
  return out_.evaluate(scan_.operation, {out_.origin()}, sides)[0];
}

Number Scanner::extended(const Total& left, const Number& right) {
  return ir::choose(left.exists, combine(left.value, right), right);
}

std::pair<Number, Number> Scanner::step(Total before, const Number& term, Value starts_row) {
  if (scan_.start) {
    const Number start = out_.evaluate(*scan_.start, {out_.origin()})[0];
    before = {ir::choose(starts_row, start, before.value), before.exists | starts_row};
  } else {
    before.exists = before.exists & !starts_row;
  }
  const Number after = extended(before, as(type_, term));
  return {after, as(nest_.write.type, scan_.exclusive ? before.value : after)};
}

Number Scanner::walk(const ir::NumberStore& terms, Value first, Value count, const Total& before,
                     Value starts_row, bool keeps) {
  const RunningTotal total(before);
  const auto take_in = [&](Value place, const Total& earlier, Value starts) {
    const auto [after, result] = step(earlier, terms.load(place), starts);
    total.assign(after);
    if (keeps) terms.store(place, result);
  };
  // Past the first term nothing but the operation lies between one total and the next.
  const Value no = out_.constant(Type::b8, false);
  take_in(first, before, starts_row);
  out_.counted_loop(1, count, 1, [&](Value i) {
    take_in(first + i, {total.read().value, !no}, no);
  });
  return total.read().value;
}

void RunningTotal::assign(const Number& value) const {
  value_.assign(value);
  exists_.assign(value.parts()[0].builder->constant(Type::b8, true));
}

PieceTotals::PieceTotals(NestWriter& out, Type type, Slot slot, std::int64_t rows)
    : out_(out),
      type_(type),
      rows_(out.number("rows", rows)),
      totals_(out.bound("totals", ir::memory_type(type), ir::Passing::write_pointer, slot, 0)) {}

Number PieceTotals::load(Value piece, Value row) const {
  std::vector<Value> parts(ir::parts_of(type_));
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts[i] = out_.load(totals_, (piece * rows_ + row) * parts.size() + i);
  return ir::from_memory(type_, parts);
}

void PieceTotals::store(Value piece, Value row, const Number& total) const {
  const std::vector<Value> parts = ir::memory_parts(total);
  for (std::size_t i = 0; i < parts.size(); ++i)
    out_.store(totals_, (piece * rows_ + row) * parts.size() + i, parts[i]);
}

// Cutting costs a second pass, so rows stay whole if they alone come near `wanted`.
std::int64_t piece_length(const Nest& nest, std::int64_t workers, std::int64_t wanted,
                          std::int64_t shortest) {
  constexpr std::int64_t max_pieces = 2048;
  const std::int64_t pieces = 4 * workers >= wanted ? 1 : std::min(wanted / workers, max_pieces);
  return divide_up(divide_up(nest.extents.back(), pieces), shortest) * shortest;
}

Pieces::Pieces(const Nest& nest, NestWriter& out, Scanner& scanner, std::int64_t length, Plan& plan)
    : out_(out),
      scanner_(scanner),
      count_(divide_up(nest.extents.back(), length)),
      // In one piece the kernel never touches them, and any address will do.
      slot_(count_ > 1 ? plan.add_temporary((count_ - 1) * nest.count(0, nest.kept) *
                                            size_of(scanner.type()))
                       : nest.write.slot),
      launch_(out.number("launch", 0, Type::i32)),
      length_(out.number("piece", length)),
      terms_(out.number("terms", nest.extents.back())),
      totals_(out, scanner.type(), slot_, nest.count(0, nest.kept)) {}

void Pieces::write(std::int64_t blocks, const ir::Builder::LoopBody& merge,
                   const ir::Builder::LoopBody& sweep) {
  const int items = out_.kernel().group_size;
  const Value worker = out_.as_index(out_.group_index()) * items + out_.as_index(out_.item_index());
  const Value workers = out_.number("workers", 0);
  const Divisor block_count = out_.divisor("blocks", blocks);
  piece_ = out_.named("piece", block_count.divide(worker));
  const Value block = worker - piece_ * block_count.value;
  out_.when(worker < workers, [&] {
    if (!merge) return sweep(block);
    out_.when(
        ir::equal(launch_, 1), [&] { merge(block); }, [&] { sweep(block); });
  });
  const std::int64_t pieces[] = {count_ - 1, merge && count_ > 2 ? 1 : 0, count_};
  for (int launch = 0; launch < 3; ++launch) {
    out_.set(launch_, launch);
    out_.set(workers, blocks * pieces[launch]);
    if (pieces[launch] > 0) out_.add_launch(divide_up(blocks * pieces[launch], items));
  }
}

void Pieces::merge_row(Value row) {
  const ir::NumberStore total("total", totals_.load(out_.index(0), row));
  out_.loop(1, (terms_ - 1) / length_, 1, [&](Value piece) {
    total.assign(scanner_.combine(total.read(), totals_.load(piece, row)));
    totals_.store(piece, row, total.read());
  });
}

Number Pieces::total_before(Value row) {
  const ir::NumberStore total("before", scanner_.nothing().value);
  out_.when(has_total_before(), [&] { total.assign(totals_.load(piece_ - 1, row)); });
  return total.read();
}

void schedule_scan(Nest& nest, const Target& target, Plan& plan) {
  if (!target.has_groups()) return schedule_host_scan(nest, target, plan);
  if (schedule_box_scan(nest, target, plan)) return;
  const bool runs_across = nest.fastest_loop(nest.write).value_or(nest.kept) < nest.kept &&
                           nest.count(0, nest.kept) >= target.subgroup_width;
  if (runs_across || !schedule_chained_scan(nest, target, plan))
    schedule_column_scan(nest, target, plan);
}

}  // namespace weft::detail
