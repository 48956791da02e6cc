// The GPU's kernel for floating sums in bins. A group is one subgroup, with bins of its own in
// local memory, so it needs no atomics and adds in a fixed order.
#include <bit>

#include "codegen/number.hpp"
#include "loops/lowering.hpp"
#include "loops/step_writer.hpp"
#include "ops/statistics/bin_sums.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// The values and the sums are taken as flat arrays of real numbers. A group adds one chunk of the
/// values to one slab of the sums, and ignores the values that belong to other slabs.
class ChunkSums {
 public:
  ChunkSums(const std::vector<BufferRef>& buffers, const Target& target)
      : buffers_(buffers),
        lanes_(target.subgroup_width),
        unit_(ir::memory_type(buffers[1].layout.type)),
        width_(buffers[1].layout.shape[1] * ir::parts_of(buffers[1].layout.type)),
        value_count_(buffers[1].layout.shape[0] * width_),
        out_(text("bin_sums_{}", ir::short_name(unit_)), lanes_, value_count_ < INT32_MAX / 2,
             target) {}

  void schedule(Plan& plan) {
    const Shape& shape = buffers_[2].layout.shape;
    const std::int64_t sum_count = shape[1] * width_, slab_count = divide_up(sum_count, group_sums);
    const Value group = out_.as_index(out_.group_index());
    const Value slabs = out_.number("slabs", slab_count), chunk = group / slabs;
    const Value all_sums = out_.number("sums", sum_count, Type::i32);
    const Value first_sum = out_.convert(group - chunk * slabs, Type::i32) * group_sums;
    const Value own_sums = ir::minimum(all_sums - first_sum, group_sums);
    out_.loop(lane_, own_sums, lanes_, [&](Value cell) {
      for (const Value memory : {sums_, errors_}) out_.store(memory, cell, zero_);
    });
    out_.subgroup_barrier();

    const std::int64_t batch = std::int64_t{batch_rounds} * lanes_;
    const Value span = out_.number("span", divide_up(value_count_, shape[0] * batch) * batch);
    const Value end = ir::minimum((chunk + 1) * span, out_.number("count", value_count_));
    out_.loop(chunk * span, end, batch, [&](Value first) {
      load_batch(first, end, first_sum);
      sum_peers();
      add_to_sums();
    });

    const Value result = pointer("out", 2, Type::f64, ir::Passing::write_pointer);
    out_.loop(lane_, own_sums, lanes_, [&](Value cell) {
      // Once a sum is not finite, its error is NaN.
      const Value error = out_.load(errors_, cell);
      out_.store(result, chunk * out_.as_index(all_sums) + out_.as_index(first_sum + cell),
                 out_.load(sums_, cell) + ir::select(ir::call(Op::isfinite, {error}), error, 0.0));
    });
    out_.add_launch(shape[0] * slab_count);
    out_.add_to(plan);
  }

 private:
  /// In each round, every lane takes one value. A batch of more rounds keeps more loads in flight,
  /// and takes more registers.
  static constexpr int batch_rounds = 8;

  Value pointer(const char* name, std::size_t number, Type type, ir::Passing passing) {
    return out_.bound(name, type, passing, buffers_[number].slot, buffers_[number].offset);
  }

  void load_batch(Value first, Value end, Value first_sum) {
    const Value positions = pointer("positions", 0, Type::i16, ir::Passing::read_pointer);
    const Value values = pointer("values", 1, unit_, ir::Passing::read_pointer);
    const Divisor width = out_.divisor("width", width_);
    out_.unrolled(batch_rounds, [&](Value round) {
      const Value wanted = first + out_.as_index(round * lanes_ + lane_);
      const Value at = ir::minimum(wanted, end - 1), row = width.divide(at);
      const Value position = out_.as_index(out_.load(positions, row));
      // A position of -1 gives a negative cell.
      const Value cell = out_.convert((position - row) * width.value + at, Type::i32) - first_sum;
      out_.store(cells_, round, ir::select((wanted < end) & (cell < group_sums), cell, -1));
      out_.store(terms_, round, out_.convert(out_.load(values, at), Type::f64));
    });
  }

  /// Peers are the lanes that have the same cell in a round. This gives the first of them their
  /// sum, by pointer jumping along the list of peers, and clears the cells of the others.
  void sum_peers() {
    const Type mask = integer_type(false, lanes_ / 8);
    const Value own_bit = 1 << out_.convert(lane_, mask);
    const Value links = out_.private_array(Type::i32, batch_rounds);
    out_.unrolled(batch_rounds, [&](Value round) {
      const Value cell = out_.load(cells_, round);
      Value peers = out_.convert(out_.match(out_.convert(cell & 255, Type::u32)), mask) &
                    out_.convert(out_.ballot(cell >= 0), mask);
      for (int bit = 256; bit < group_sums; bit *= 2) {
        const Value is_set = (cell & bit) > 0, votes = out_.convert(out_.ballot(is_set), mask);
        peers = peers & ir::select(is_set, votes, ir::call(Op::bitwise_not, {votes}));
      }
      const Value later = peers ^ (peers & (own_bit | (own_bit - 1)));
      const Value next =
          out_.convert(ir::call(Op::bitwise_count, {later ^ (later - 1)}), Type::i32) - 1;
      out_.store(links, round, ir::select(later > 0, next, -1));
      out_.store(cells_, round, ir::select((peers & (own_bit - 1)) > 0, -1, cell));
    });
    out_.unrolled(std::countr_zero(static_cast<unsigned>(lanes_)), [&](Value /*step*/) {
      out_.unrolled(batch_rounds, [&](Value round) {
        const Value link = out_.load(links, round), term = out_.load(terms_, round);
        const Value peer = ir::maximum(link, 0);
        out_.store(terms_, round, ir::select(link >= 0, term + out_.shuffle(term, peer), term));
        out_.store(links, round, ir::select(link >= 0, out_.shuffle(link, peer), -1));
      });
    });
  }

  /// A bin may get a term in every round, so Knuth's two-sum keeps what each addition rounds away.
  void add_to_sums() {
    out_.unrolled(batch_rounds, [&](Value round) {
      const Value cell = out_.load(cells_, round), term = out_.load(terms_, round);
      out_.when(cell >= 0, [&] {
        const Value old = out_.load(sums_, cell), sum = old + term, taken = sum - old;
        out_.store(sums_, cell, sum);
        out_.store(errors_, cell,
                   out_.load(errors_, cell) + ((old - (sum - taken)) + (term - taken)));
      });
      out_.subgroup_barrier();
    });
  }

  const std::vector<BufferRef>& buffers_;
  int lanes_;
  Type unit_;
  std::int64_t width_, value_count_;  ///< in real numbers
  StepWriter out_;
  Value lane_ = out_.item_index(), zero_ = out_.constant(Type::f64, 0.0);
  Value sums_ = out_.array("sums", Type::f64, group_sums);
  Value errors_ = out_.array("errors", Type::f64, group_sums);
  /// For each round of the batch: the lane's term, and its place in the slab, or a negative number.
  Value terms_ = out_.private_array(Type::f64, batch_rounds);
  Value cells_ = out_.private_array(Type::i32, batch_rounds);
};

}  // namespace

void schedule_chunk_sums(const std::vector<BufferRef>& buffers, const Target& target, Plan& plan) {
  ChunkSums(buffers, target).schedule(plan);
}

}  // namespace weft::detail
