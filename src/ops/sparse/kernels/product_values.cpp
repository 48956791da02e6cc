// The values of a product of sparse matrices, whose pattern is known.
#include "ops/sparse/kernels/row_walker.hpp"
#include "ops/sparse/spgemm.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class ProductValues {
 public:
  /// Each item takes an entry on a GPU, and each task takes a block of rows on the CPU.
  ProductValues(const std::vector<BufferRef>& buffers, std::int64_t terms, const Target& target)
      : type_(buffers[8].layout.type),
        height_(length_of(buffers[0]) - 1),
        out_("product_values", buffers[2].layout.type,
             target.has_groups() ? length_of(buffers[7]) : height_, rows_per_task(height_, terms),
             target),
        a_starts_(out_, "a_starts", buffers[0]),
        a_columns_(out_, "a_columns", buffers[1]),
        b_starts_(out_, "b_starts", buffers[3]),
        b_columns_(out_, "b_columns", buffers[4]),
        starts_(out_, "starts", buffers[6]),
        columns_(out_, "columns", buffers[7]),
        a_values_(out_, "a_values", buffers[2]),
        b_values_(out_, "b_values", buffers[5]),
        sums_(out_, "out", buffers[8], for_writing) {}

  void schedule(const Target& target, Plan& plan) {
    if (target.has_groups()) out_.for_rows([&](Value entry) { sum_entry(entry); });
    else sum_rows();
    out_.launch(plan);
  }

 private:
  /// The last index in `[begin, end)` whose element is at most `wanted`, or else `begin`.
  Value last_up_to(const IndexMemory& sorted, Value begin, Value end, Value wanted) {
    const Value low = out_.variable("low", begin), count = out_.variable("count", end - begin);
    out_.while_true([&] { return out_.read(count) > 1; },
                    [&] {
                      const Value half = out_.read(count) >> 1, middle = out_.read(low) + half;
                      out_.assign(low, ir::select(sorted[middle] > wanted, out_.read(low), middle));
                      out_.assign(count, out_.read(count) - half);
                    });
    return out_.read(low);
  }

  ir::Number value_of(const ElementMemory& values, Value entry) const {
    return ir::convert(values.load(entry), type_);
  }

  /// Looks the entry's column up in each row of `b` that its row of `a` names. Neighbouring items
  /// search the same rows, so their loads coalesce.
  void sum_entry(Value entry) {
    const Value row = last_up_to(starts_, out_.index(0), out_.number("height", height_), entry);
    const Value column = columns_[entry];
    const ir::NumberStore total("total", ir::zero_of(out_, type_));
    out_.for_entries(a_starts_, row, [&](Value left) {
      const Value inner = a_columns_[left], begin = b_starts_[inner], end = b_starts_[inner + 1];
      out_.when(begin < end, [&] {
        const Value right = last_up_to(b_columns_, begin, end, column);
        out_.when(ir::equal(b_columns_[right], column), [&] {
          total.assign(
              plus(total.read(), times(value_of(a_values_, left), value_of(b_values_, right))));
        });
      });
    });
    sums_.store(entry, total.read());
  }

  /// Adds each term to its entry, which a table gives by a hash of the column. Where columns
  /// collide, it searches the row. A larger table has fewer collisions, and misses the cache more.
  void sum_rows() {
    constexpr int table_bits = 13;
    const Value table = out_.array("entries", Type::i64, 1 << table_bits);
    const auto slot_of = [&](Value column) {
      constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
      return out_.as_index((out_.convert(column, Type::u64) * golden_ratio) >> (64 - table_bits));
    };
    out_.for_rows([&](Value row) {
      const Value begin = starts_[row], end = starts_[row + 1];
      out_.loop(begin, end, 1, [&](Value entry) {
        out_.store(table, slot_of(columns_[entry]), entry);
        sums_.store(entry, ir::zero_of(out_, type_));
      });
      out_.for_entries(a_starts_, row, [&](Value left) {
        const ir::Number factor = value_of(a_values_, left);
        out_.for_entries(b_starts_, a_columns_[left], [&](Value right) {
          const Value column = b_columns_[right];
          const Value found = out_.variable("found", out_.load(table, slot_of(column)));
          out_.when(!ir::equal(columns_[out_.read(found)], column),
                    [&] { out_.assign(found, last_up_to(columns_, begin, end, column)); });
          const Value entry = out_.read(found);
          sums_.store(entry, plus(sums_.load(entry), times(factor, value_of(b_values_, right))));
        });
      });
    });
  }

  Type type_;  ///< of the sums
  std::int64_t height_;
  RowWalker out_;
  IndexMemory a_starts_, a_columns_, b_starts_, b_columns_, starts_, columns_;
  ElementMemory a_values_, b_values_, sums_;
};

}  // namespace

void schedule_product_values(const std::vector<BufferRef>& buffers, std::int64_t terms,
                             const Target& target, Plan& plan) {
  ProductValues(buffers, terms, target).schedule(target, plan);
}

}  // namespace weft::detail
