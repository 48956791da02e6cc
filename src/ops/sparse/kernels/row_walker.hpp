// What the kernels that walk a sparse matrix's rows share.
#pragma once

#include "loops/element_memory.hpp"
#include "loops/schedules.hpp"
#include "support/text.hpp"

namespace weft::detail {

/// An array of indices of either type, which a kernel computes with as i64.
class IndexMemory {
 public:
  IndexMemory(StepWriter& out, const std::string& name, const BufferRef& buffer,
              ir::Passing passing = ir::Passing::read_pointer)
      : out_(out),
        memory_(out.bound(name, buffer.layout.type, passing, buffer.slot, buffer.offset)) {}

  ir::Value operator[](ir::Value at) const { return out_.as_index(out_.load(memory_, at)); }
  void store(ir::Value at, ir::Value index) const {
    out_.store(memory_, at, out_.convert(index, memory_.type()));
  }

 private:
  StepWriter& out_;
  ir::Value memory_;
};

inline std::int64_t length_of(const BufferRef& buffer) { return buffer.layout.shape[0]; }

/// A kernel in which each group takes a block of rows. On a GPU, each item takes one.
class RowWalker : public StepWriter {
 public:
  RowWalker(const char* name, Type type, std::int64_t height, std::int64_t block_rows,
            const Target& target)
      : StepWriter(text("sparse_{}_{}", name, ir::short_name(type)),
                   target.has_groups() ? group_items : 1, false, target),
        groups_(divide_up(height, target.has_groups() ? group_items : block_rows)),
        height_(number("rows", height)) {
    const ir::Value block = target.has_groups() ? index(1) : number("per_block", block_rows);
    first = target.has_groups() ? group_index() * group_items + as_index(item_index())
                                : group_index() * block;
    end = ir::minimum(first + block, height_);
  }

  void for_rows(const LoopBody& body) { loop(first, end, 1, body); }
  void for_entries(const IndexMemory& starts, ir::Value row, const LoopBody& body) {
    loop(starts[row], starts[row + 1], 1, body);
  }
  /// A loop that tests its condition first.
  void while_true(const std::function<ir::Value()>& condition, const Body& body) {
    forever([&] {
      when(!condition(), [&] { jump(true); });
      body();
    });
  }
  void advance(ir::Value counter) { assign(counter, read(counter) + 1); }
  /// The last block writes the 0 that follows the lengths of the rows.
  void end_lengths(const IndexMemory& lengths) {
    when(ir::equal(end, height_), [&] { lengths.store(height_, index(0)); });
  }
  void launch(Plan& plan) {
    add_launch(groups_);
    add_to(plan);
  }

  ir::Value first, end;  ///< of this block

 private:
  std::int64_t groups_;
  ir::Value height_;
};

inline constexpr ir::Passing for_writing = ir::Passing::write_pointer;

}  // namespace weft::detail
