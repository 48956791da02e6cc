// The arithmetic of scans, and the choice of a schedule.
#include "schedule/scanner.hpp"

#include "schedule/schedules.hpp"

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
    if (nest_.program[i].form == Statement::Form::side)
      sides[i] = nest_.program[i].slot == 0 ? left : right;
  }
  return out_.evaluate(scan_.operation, {out_.origin()}, sides)[0];
}

Number Scanner::extended(const Total& left, const Number& right) {
  return ir::choose(left.exists, combine(left.value, right), right);
}

std::pair<Number, Number> Scanner::step(Total before, const Number& term, Value starts_row) {
  const auto as = [](Type type, const Number& number) {
    return number.type() == type ? number : ir::convert(number, type);
  };
  if (scan_.start) {
    const Number start = out_.evaluate(*scan_.start, {out_.origin()})[0];
    before = {ir::choose(starts_row, start, before.value), before.exists | starts_row};
  } else {
    before.exists = before.exists & !starts_row;
  }
  const Number after = extended(before, as(type_, term));
  return {after, as(nest_.write.type, scan_.exclusive ? before.value : after)};
}

void RunningTotal::assign(const Number& value) const {
  value_.assign(value);
  exists_.assign(value.parts()[0].builder->constant(Type::b8, true));
}

Pieces::Pieces(const Nest& nest, NestWriter& out, Scanner& scanner, std::int64_t length, Plan& plan)
    : out_(out),
      scanner_(scanner),
      count_(divide_up(nest.extents.back(), length)),
      launch_(out.number("launch", 0, Type::i32)),
      length_(out.number("piece", length)),
      terms_(out.number("terms", nest.extents.back())),
      rows_(out.number("rows", nest.count(0, nest.kept))) {
  const std::int64_t bytes = (count_ - 1) * nest.count(0, nest.kept) * size_of(scanner.type());
  // In one piece the kernel never touches them, and any address will do.
  totals_ = out.bound("totals", ir::memory_type(scanner.type()), ir::Passing::write_pointer,
                      count_ > 1 ? plan.add_temporary(bytes) : nest.write.slot, 0);
}

void Pieces::write(std::int64_t blocks, const ir::Builder::LoopBody& merge,
                   const ir::Builder::LoopBody& sweep) {
  const Value group = out_.as_index(out_.group_index());
  const Value block_count = out_.number("blocks", blocks);
  piece_ = out_.named("piece", group / block_count);
  const Value block = group - piece_ * block_count;
  out_.when(
      ir::equal(launch_, 1), [&] { merge(block); }, [&] { sweep(block); });
  const std::int64_t pieces[] = {count_ - 1, count_ > 2 ? 1 : 0, count_};
  for (int launch = 0; launch < 3; ++launch) {
    out_.set(launch_, launch);
    if (pieces[launch] > 0) out_.add_launch(blocks * pieces[launch]);
  }
}

void Pieces::merge_row(Value row) {
  const ir::NumberStore total("total", load(out_.index(0), row));
  out_.loop(1, (terms_ - 1) / length_, 1, [&](Value piece) {
    total.assign(scanner_.combine(total.read(), load(piece, row)));
    store(piece, row, total.read());
  });
}

Number Pieces::total_before(Value row) {
  const ir::NumberStore total("before", scanner_.nothing().value);
  out_.when(has_total_before(), [&] { total.assign(load(piece_ - 1, row)); });
  return total.read();
}

Number Pieces::load(Value piece, Value row) {
  std::vector<Value> parts(ir::parts_of(scanner_.type()));
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts[i] = out_.load(totals_, (piece * rows_ + row) * parts.size() + i);
  return ir::from_memory(scanner_.type(), parts);
}

void Pieces::store(Value piece, Value row, const Number& total) {
  const std::vector<Value> parts = ir::memory_parts(total);
  for (std::size_t i = 0; i < parts.size(); ++i)
    out_.store(totals_, (piece * rows_ + row) * parts.size() + i, parts[i]);
}

void schedule_scan(Nest& nest, const Target& target, Plan& plan) {
  if (!target.has_groups()) return schedule_host_scan(nest, target, plan);
  const bool runs_across = nest.fastest_loop(nest.write).value_or(nest.kept) < nest.kept &&
                           nest.count(0, nest.kept) >= target.subgroup_width;
  if (runs_across || !schedule_chained_scan(nest, target, plan))
    schedule_column_scan(nest, target, plan);
}

}  // namespace weft::detail
