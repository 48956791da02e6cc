// The arithmetic of a nest's scan, apart from the order in which a schedule does it.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// The total of some neighbouring terms. An operation need have no identity, so there may be none.
struct Total {
  ir::Number value;
  ir::Value exists;
};

/// Structs, which have one type for terms and totals, have no conversion.
inline ir::Number as(Type type, const ir::Number& number) {
  return number.type() == type ? number : ir::convert(number, type);
}

class Scanner {
 public:
  Scanner(const Nest& nest, NestWriter& out);

  /// Of totals; terms and results have the type of the nest's write.
  Type type() const { return type_; }
  Total nothing() { return {ir::zero_of(out_, type_), out_.constant(Type::b8, false)}; }

  ir::Number combine(const ir::Number& left, const ir::Number& right);
  ir::Number extended(const Total& left, const ir::Number& right);

  /// Takes in a term, which may be the first of its row. Gives the new total, and what is written
  /// at the term's place.
  std::pair<ir::Number, ir::Number> step(Total before, const ir::Number& term,
                                         ir::Value starts_row);
  /// Takes in `count` neighbouring terms from `first` on, at least one, and gives the new total. If
  /// it `keeps` the results, they take the terms' places.
  ir::Number walk(const ir::NumberStore& terms, ir::Value first, ir::Value count,
                  const Total& before, ir::Value starts_row, bool keeps);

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

/// A total for each piece of each row, in memory.
class PieceTotals {
 public:
  PieceTotals(NestWriter& out, Type type, Slot slot, std::int64_t rows);

  ir::Number load(ir::Value piece, ir::Value row) const;
  void store(ir::Value piece, ir::Value row, const ir::Number& total) const;

 private:
  NestWriter& out_;
  Type type_;
  ir::Value rows_;
  ir::Value totals_;
};

/// For `workers` that could each take whole rows, where the device has room for `wanted`.
std::int64_t piece_length(const Nest& nest, std::int64_t workers, std::int64_t wanted,
                          std::int64_t shortest);

/// Scans each row in pieces, by three launches of one kernel: for the total of each piece, for the
/// running totals of those, and for the results. In one piece the last is enough.
class Pieces {
 public:
  /// Each piece but the last has `length` terms.
  Pieces(const Nest& nest, NestWriter& out, Scanner& scanner, std::int64_t length, Plan& plan);

  /// Writes the kernel: `merge` calls `merge_row` for the rows of a block, and `sweep` goes through
  /// a piece of them. Each item takes one block. Adds the launches, but for the second if there is
  /// no `merge`.
  void write(std::int64_t blocks, const ir::Builder::LoopBody& merge,
             const ir::Builder::LoopBody& sweep);
  void merge_row(ir::Value row);
  std::int64_t count() const { return count_; }
  Slot slot() const { return slot_; }

  // For `sweep`.
  ir::Value begin() const { return piece_ * length_; }
  ir::Value end() const { return ir::minimum(begin() + length_, terms_); }
  /// Whether this launch writes results; if not, it must `keep` each row's total.
  ir::Value is_last_launch() const { return ir::equal(launch_, 2); }
  ir::Value has_total_before() const { return is_last_launch() & (piece_ > 0); }
  ir::Number total_before(ir::Value row);
  void keep(ir::Value row, const ir::Number& total) { totals_.store(piece_, row, total); }

 private:
  NestWriter& out_;
  Scanner& scanner_;
  std::int64_t count_;
  Slot slot_;
  ir::Value launch_;
  ir::Value length_;
  ir::Value terms_;
  PieceTotals totals_;
  ir::Value piece_;
};

}  // namespace weft::detail
