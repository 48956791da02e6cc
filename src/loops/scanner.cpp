// The arithmetic of scans, and the launches of split ones.
#include "loops/scanner.hpp"

namespace weft::detail {

using ir::Number;
using ir::Value;

Scanner::Scanner(NestWriter& out)
    : nest_(out.nest()),
      scan_(nest_.scan.value()),
      out_(out),
      type_(nest_.program[scan_.operation].type) {}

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
  const Number after = extended(before, out_.as(type_, term));
  return {after, out_.as(nest_.main_write().type, scan_.exclusive ? before.value : after)};
}

Number Scanner::walk(const ir::NumberStore& terms, Value first, Value count, const Total& before,
                     Value starts_row, bool stores) {
  const RunningTotal total(before);
  const auto absorb = [&](Value place, const Total& earlier, Value starts) {
    const auto [after, result] = step(earlier, terms.load(place), starts);
    total.assign(after);
    if (stores) terms.store(place, result);
  };
  // The first term is peeled, so that the loop needs no test for an absent total or a new row.
  const Value no = out_.constant(Type::b8, false);
  absorb(first, before, starts_row);
  out_.counted_loop(1, count, 1, [&](Value i) {
    absorb(first + i, {total.read().value, !no}, no);
  });
  return total.read().value;
}

void RunningTotal::assign(const Number& value) const {
  value_.assign(value);
  exists_.assign(value.parts()[0].builder->constant(Type::b8, true));
}

Slot SplitTotals::add_to(Plan& plan, const Nest& nest, std::int64_t count) {
  // Without a split the kernel never touches them, so any address will do.
  return count > 0 ? plan.add_temporary(count * size_of(nest.program[nest.scan->operation].type))
                   : nest.main_write().slot;
}

SplitTotals::SplitTotals(NestWriter& out, Type type, Slot slot, std::int64_t rows)
    : out_(out),
      type_(type),
      rows_(out.number("rows", rows)),
      totals_(out.bound("totals", ir::memory_type(type), ir::Passing::write_pointer, slot, 0)) {}

Number SplitTotals::load(Value split, Value row) const {
  std::vector<Value> parts(ir::parts_of(type_));
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts[i] = out_.load(totals_, (split * rows_ + row) * parts.size() + i);
  return ir::from_memory(type_, parts);
}

void SplitTotals::store(Value split, Value row, const Number& total) const {
  const std::vector<Value> parts = ir::memory_parts(total);
  for (std::size_t i = 0; i < parts.size(); ++i)
    out_.store(totals_, (split * rows_ + row) * parts.size() + i, parts[i]);
}

SplitScan::SplitScan(NestWriter& out, Scanner& scanner, std::int64_t length, Plan& plan)
    : out_(out),
      scanner_(scanner),
      count_(divide_up(out.nest().extents.back(), length)),
      slot_(SplitTotals::add_to(plan, out.nest(), (count_ - 1) * out.nest().row_count())),
      launch_(out.number("launch", 0, Type::i32)),
      length_(out.number("piece", length)),
      terms_(out.number("terms", out.nest().extents.back())),
      totals_(out, scanner.type(), slot_, out.nest().row_count()) {}

void SplitScan::write(std::int64_t blocks, const ir::Builder::LoopBody& merge,
                      const ir::Builder::LoopBody& sweep) {
  const int items = out_.kernel().group_size;
  const Value worker = out_.as_index(out_.group_index()) * items + out_.as_index(out_.item_index());
  const Value workers = out_.number("workers", 0);
  const Divisor block_count = out_.divisor("blocks", blocks);
  split_ = out_.named("piece", block_count.divide(worker));
  const Value block = worker - split_ * block_count.value;
  out_.when(worker < workers, [&] {
    out_.when(
        ir::equal(launch_, 1), [&] { merge(block); }, [&] { sweep(block); });
  });
  const std::int64_t splits[] = {count_ - 1, count_ > 2 ? 1 : 0, count_};
  for (int launch = 0; launch < 3; ++launch) {
    out_.set(launch_, launch);
    out_.set(workers, blocks * splits[launch]);
    if (splits[launch] > 0) out_.add_launch(divide_up(blocks * splits[launch], items));
  }
}

void SplitScan::merge_row(Value row) {
  const ir::NumberStore total("total", totals_.load(out_.index(0), row));
  out_.loop(1, (terms_ - 1) / length_, 1, [&](Value split) {
    total.assign(scanner_.combine(total.read(), totals_.load(split, row)));
    totals_.store(split, row, total.read());
  });
}

Number SplitScan::total_before(Value row) {
  const ir::NumberStore total("before", scanner_.nothing().value);
  out_.when(has_total_before(), [&] { total.assign(totals_.load(split_ - 1, row)); });
  return total.read();
}

}  // namespace weft::detail
