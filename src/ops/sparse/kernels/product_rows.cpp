// The pattern of a product of sparse matrices on a GPU. A team of items collects each row's columns
// in a hash set in local memory. The order of insertion varies, and does not show in the result.
#include <bit>

#include "ops/sparse/kernels/row_walker.hpp"
#include "ops/sparse/spgemm.hpp"

namespace weft::detail {
namespace {

using ir::AtomicKind;
using ir::Value;

/// More would let longer rows fit, and fewer groups run at once.
constexpr int slots_per_item = 16, group_slots = slots_per_item * group_items;
static_assert(max_hashed_row + group_items < group_slots);

class ProductRows {
 public:
  ProductRows(const std::vector<BufferRef>& buffers, std::int64_t longest, const Target& target)
      : height_(length_of(buffers[0]) - 1),
        team_(std::min<std::int64_t>(
            std::bit_ceil<std::uint64_t>(divide_up(2 * longest, slots_per_item)), group_items)),
        out_(buffers.size() > 5 ? "sparse_product_columns" : "sparse_product_lengths", group_items,
             false, target),
        a_starts_(out_, "a_starts", buffers[0]),
        a_columns_(out_, "a_columns", buffers[1]),
        b_starts_(out_, "b_starts", buffers[2]),
        b_columns_(out_, "b_columns", buffers[3]),
        result_(out_, "out", buffers.back(), for_writing),
        slots_(out_.array("slots", Type::i32, group_slots)),
        counts_(out_.array("counts", Type::i32, group_items)),
        team_bits_(bits_of("team_bits", team_)),
        lane_bits_(
            bits_of("lane_bits", power_below(length_of(buffers[3]) / (length_of(buffers[2]) - 1),
                                             static_cast<int>(team_)))),
        items_(small(1) << team_bits_),
        team_number_(out_.item_index() >> team_bits_),
        member_(out_.item_index() & (items_ - 1)),
        first_slot_(team_number_ * items_ * slots_per_item),
        row_(out_.group_index() * out_.as_index(small(group_items) >> team_bits_) +
             out_.as_index(team_number_)),
        has_row_(row_ < out_.number("rows", height_)) {
    out_.loop(out_.item_index(), group_slots, group_items,
              [&](Value slot) { out_.store(slots_, slot, small(-1)); });
    out_.store(counts_, out_.item_index(), small(0));
    out_.barrier();
  }

  void write_lengths() {
    collect([](Value /*number*/, Value /*column*/) {});
    out_.when(has_row_ & ir::equal(member_, 0),
              [&] { result_.store(row_, out_.load(counts_, team_number_)); });
  }

  /// Lists the columns as they are found, and then moves each past those that are smaller.
  void write_columns(const BufferRef& starts_buffer) {
    const IndexMemory starts(out_, "starts", starts_buffer);
    const Value start = starts[ir::select(has_row_, row_, 0)];
    collect(
        [&](Value number, Value column) { result_.store(start + out_.as_index(number), column); });
    const Value count = out_.load(counts_, team_number_);
    out_.loop(member_, count, items_, [&](Value i) {
      out_.store(slots_, first_slot_ + i,
                 out_.convert(result_[start + out_.as_index(i)], Type::i32));
    });
    out_.barrier();
    out_.loop(member_, count, items_, [&](Value i) {
      const Value column = out_.load(slots_, first_slot_ + i),
                  rank = out_.variable("rank", small(0));
      out_.counted_loop(first_slot_, first_slot_ + count, 1, [&](Value other) {
        out_.assign(rank,
                    out_.read(rank) + out_.convert(out_.load(slots_, other) < column, Type::i32));
      });
      result_.store(start + out_.as_index(out_.read(rank)), column);
    });
  }

  void launch(Plan& plan) {
    out_.add_launch(divide_up(height_ * team_, group_items));
    out_.add_to(plan);
  }

 private:
  Value small(int value) { return out_.constant(Type::i32, value); }
  Value bits_of(const char* name, std::int64_t power) {
    return out_.number(name, std::countr_zero<std::uint64_t>(power), Type::i32);
  }

  /// Calls `found` once for each distinct column of the row, with a number from 0. Neighbouring
  /// items share a row of `b`. An item stops once it has seen that the row is too long.
  void collect(const std::function<void(Value, Value)>& found) {
    const Value lanes = small(1) << lane_bits_, is_full = out_.variable("is_full", small(0) > 0);
    const Value lane = out_.as_index(member_ & (lanes - 1));
    const auto add_row = [&](Value left) {
      const Value inner = a_columns_[left];
      out_.loop(
          b_starts_[inner] + lane, b_starts_[inner + 1], out_.as_index(lanes), [&](Value right) {
            out_.when(out_.read(is_full), [&] { out_.jump(true); });
            const Value column = out_.convert(b_columns_[right], Type::i32);
            out_.when(insert(column), [&] {
              const Value number = out_.atomic(AtomicKind::add, counts_, team_number_, {small(1)});
              out_.assign(is_full, number >= max_hashed_row);
              found(number, column);
            });
          });
    };
    out_.when(has_row_, [&] {
      out_.loop(a_starts_[row_] + out_.as_index(member_ >> lane_bits_), a_starts_[row_ + 1],
                out_.as_index(items_ >> lane_bits_), add_row);
    });
    out_.barrier();
  }

  /// Whether the column is new to the team's set, which is probed linearly.
  Value insert(Value column) {
    constexpr std::uint32_t golden_ratio = 0x9e3779b9;
    const Value last = items_ * slots_per_item - 1;
    const Value bits =
        out_.convert(team_bits_ + std::countr_zero<unsigned>(slots_per_item), Type::u32);
    const Value slot = out_.variable(
        "slot",
        out_.convert((out_.convert(column, Type::u32) * golden_ratio) >> (32 - bits), Type::i32));
    const Value old = out_.variable("old", small(0));
    out_.forever([&] {
      out_.assign(old, out_.atomic(AtomicKind::compare_exchange, slots_,
                                   first_slot_ + out_.read(slot), {column, small(-1)}));
      out_.when((out_.read(old) < 0) | ir::equal(out_.read(old), column), [&] { out_.jump(true); });
      out_.assign(slot, (out_.read(slot) + 1) & last);
    });
    return out_.read(old) < 0;
  }

  std::int64_t height_;
  std::int64_t team_;  ///< the items for each row, a power of 2
  StepWriter out_;
  IndexMemory a_starts_, a_columns_, b_starts_, b_columns_, result_;
  Value slots_, counts_;
  /// The logarithms of the items of a team, and of those that share a row of `b`.
  Value team_bits_, lane_bits_;
  Value items_, team_number_, member_, first_slot_;
  Value row_, has_row_;
};

}  // namespace

void schedule_product_rows(const std::vector<BufferRef>& buffers, std::int64_t longest,
                           const Target& target, Plan& plan) {
  ProductRows rows(buffers, longest, target);
  if (buffers.size() > 5) rows.write_columns(buffers[4]);
  else rows.write_lengths();
  rows.launch(plan);
}

}  // namespace weft::detail
