// The arithmetic of a nest's scan, apart from the order in which a schedule does it.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// The total of some consecutive terms. The operation may have no identity, so the total of no
/// terms is marked as absent.
struct Total {
  ir::Number value;
  ir::Value exists;
};

class Scanner {
 public:
  explicit Scanner(NestWriter& out);

  /// The type of totals. Terms and results have the type of the nest's output.
  Type type() const { return type_; }
  Total nothing() { return {ir::zero_of(out_, type_), out_.constant(Type::b8, false)}; }

  ir::Number combine(const ir::Number& left, const ir::Number& right);
  ir::Number extended(const Total& left, const ir::Number& right);

  /// Absorbs a term, which may be the first of its row. Returns the new total, and the result to
  /// store at the term's position.
  std::pair<ir::Number, ir::Number> step(Total before, const ir::Number& term,
                                         ir::Value starts_row);
  /// Absorbs `count` terms from `first` on, at least one, and returns the new total. If it
  /// `stores`, the results overwrite the terms.
  ir::Number walk(const ir::NumberStore& terms, ir::Value first, ir::Value count,
                  const Total& before, ir::Value starts_row, bool stores);

 private:
  const Nest& nest_;
  NestScan scan_;
  NestWriter& out_;
  Type type_;
};

/// A Total in variables.
class RunningTotal {
 public:
  explicit RunningTotal(const Total& initial)
      : value_("total", initial.value), exists_("exists", initial.exists) {}

  Total read() const { return {value_.read(), exists_.read().real}; }
  void assign(const ir::Number& value) const;

 private:
  ir::NumberStore value_;
  ir::NumberStore exists_;
};

/// A total for each part of each split row, in memory.
class SplitTotals {
 public:
  /// Reserves memory for `count` totals.
  static Slot add_to(Plan& plan, const Nest& nest, std::int64_t count);
  SplitTotals(NestWriter& out, Type type, Slot slot, std::int64_t rows);

  ir::Number load(ir::Value split, ir::Value row) const;
  void store(ir::Value split, ir::Value row, const ir::Number& total) const;

 private:
  NestWriter& out_;
  Type type_;
  ir::Value rows_;
  ir::Value totals_;
};

/// Reduce-then-scan, by three launches of one kernel. The first totals each part of each row, the
/// second scans those totals, and the third writes the results. Unsplit rows need only the third.
class SplitScan {
 public:
  /// Each part of a row but the last has `length` terms.
  SplitScan(NestWriter& out, Scanner& scanner, std::int64_t length, Plan& plan);

  /// Writes the kernel and adds its launches. Each item takes one of the `blocks` of rows: `sweep`
  /// goes through one part of each, and `merge` calls `merge_row` for each.
  void write(std::int64_t blocks, const ir::Builder::LoopBody& merge,
             const ir::Builder::LoopBody& sweep);
  void merge_row(ir::Value row);

  // For `sweep`.
  ir::Value begin() const { return split_ * length_; }
  ir::Value end() const { return ir::minimum(begin() + length_, terms_); }
  /// Whether this launch writes results; if not, it must `keep` each row's total.
  ir::Value is_last_launch() const { return ir::equal(launch_, 2); }
  ir::Value has_total_before() const { return is_last_launch() & (split_ > 0); }
  ir::Number total_before(ir::Value row);
  void keep(ir::Value row, const ir::Number& total) { totals_.store(split_, row, total); }

 private:
  NestWriter& out_;
  Scanner& scanner_;
  std::int64_t count_;
  Slot slot_;
  ir::Value launch_;
  ir::Value length_;
  ir::Value terms_;
  SplitTotals totals_;
  ir::Value split_;
};

}  // namespace weft::detail
