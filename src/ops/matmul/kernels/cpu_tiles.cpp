// Weft's own matrix product on the CPU.
//
// A task computes a block of the result, one block of the summed axis at a time. A register tile is
// a few rows by two vectors. Its rows of `a` are copied into the L1 cache, and meet one packed
// panel of `b` after another from the L2 cache. The consumer is applied to each row as it is
// finished. A reduction runs down the columns, so each lane keeps a result of its own.
#include <algorithm>

#include "loops/element_memory.hpp"
#include "ops/matmul/kernels/product_writer.hpp"
#include "support/text.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

constexpr int cache_line_bytes = 64;

/// How a product is cut into tasks. Only a reduction's splits and the depth affect its rounding,
/// so only they are independent of the number of threads.
struct CpuBlocking {
  CpuBlocking(const TiledProduct& product, const Target& target)
      : tile(cpu_tile_of(product.total_type(), target)),
        max_columns(max_row_bytes / align_of(product.total_type())),
        depth_blocks(divide_up(product.depth(), max_depth)),
        depth(divide_up(product.depth(), depth_blocks)),
        row_tiles(divide_up(product.rows.lines, tile.rows)) {
    // With more tasks the threads finish closer together, but read the operands more often.
    constexpr std::int64_t tasks_per_thread = 8, min_task_products = 1 << 18, min_split_tasks = 64;
    const bool reduces = product.epilogue.reduces != Lines::none;
    const std::int64_t batch = count_of(product.batch),
                       panels = divide_up(product.columns.lines, tile.columns);
    column_blocks = divide_up(panels, max_columns / tile.columns);
    row_blocks = reduces ? 1 : divide_up(row_tiles, max_rows / tile.rows);
    const std::int64_t wanted = reduces ? min_split_tasks : tasks_per_thread * thread_count();
    while (batch * row_blocks * column_blocks < wanted) {
      const std::int64_t height = row_tiles / row_blocks * tile.rows,
                         width = panels / column_blocks * tile.columns;
      if (height * width * product.depth() < 2 * min_task_products) break;
      if (width >= 4 * tile.columns && width >= 3 * height) column_blocks *= 2;
      else if (height >= 4 * tile.rows)
        row_blocks = std::min(2 * row_blocks, divide_up(wanted, batch * column_blocks));
      else break;
    }
    columns = divide_up(panels, column_blocks) * tile.columns;
    column_blocks = divide_up(product.columns.lines, columns);

    // Packing `b` in a pass of its own repays that pass if several tasks use each part.
    constexpr int min_uses = 3;
    const std::int64_t own_matrices = count_of(batch_of(product.columns.buffer.layout.shape));
    packed_matrices = own_matrices;
    if ((own_matrices != 1 && own_matrices != batch) ||
        row_blocks * batch / own_matrices < min_uses || panels == 1 || is_complex(product.type()))
      packed_matrices = 0;
  }

  /// A block of `b` and the totals take about 450 KiB, which fits half of a recent core's L2 cache.
  static constexpr int max_depth = 256, max_rows = 192, max_row_bytes = 1024;

  ProductTile tile;
  int max_columns;
  std::int64_t depth_blocks, depth;
  std::int64_t row_tiles, row_blocks = 1;
  std::int64_t column_blocks = 1, columns = 0;
  std::int64_t packed_matrices = 0;  ///< 0 if each task packs its own part of `b`
};

/// Copies `count` steps of the summed axis of `width` columns, as panels that are `pitch` apart.
void pack_columns(ProductWriter& out, const Factor& factor, int panel, Value left, Value width,
                  Value start, Value count, Value pitch,
                  const std::function<void(Value, const Number&)>& store) {
  const Value whole = width / panel;
  const auto element = [&](Value column, Value k) {
    return out.load_factor(factor, left + column, start + k)[0];
  };
  out.when(whole * panel < width, [&] {
    out.loop(0, count, 1, [&](Value k) {
      out.lanes(out.index(panel), panel, [&](Value lane) {
        store(whole * pitch + k * panel + lane, ir::zero_of(out, factor.buffer.layout.type));
      });
    });
  });
  if (factor.is_depth_contiguous) {
    constexpr int unroll = 4;  // columns, whose stores share a cache line
    out.loop(0, width, unroll, [&](Value column) {
      const Value origin = column / panel * pitch + column % panel;
      out.loop(0, count, 1, [&](Value k) {
        std::array<Number, unroll> values;
        for (int i = 0; i < unroll; ++i) values[i] = element(ir::minimum(column + i, width - 1), k);
        for (int i = 0; i < unroll; ++i) store(origin + k * panel + i, values[i]);
      });
    });
    return;
  }
  out.loop(0, count, 1, [&](Value k) {
    const auto copy = [&](Value number, Value lanes) {
      out.lanes(lanes, panel, [&](Value lane) {
        store(number * pitch + k * panel + lane, element(number * panel + lane, k));
      });
    };
    out.loop(0, whole, 1, [&](Value number) { copy(number, out.index(panel)); });
    copy(whole, width - whole * panel);
  });
}

/// Packs all of `b`, by matrix, then by block of columns, and then by block of the summed axis.
Slot pack_all_columns(const TiledProduct& product, const CpuBlocking& blocks, const Target& target,
                      Plan& plan) {
  const std::int64_t tasks = blocks.packed_matrices * blocks.column_blocks * blocks.depth_blocks;
  const Type type = product.total_type();
  // The last prefetches may reach a little beyond the last panel.
  const Slot slot = plan.add_temporary(tasks * blocks.columns * blocks.depth * size_of(type) +
                                       std::int64_t{blocks.tile.columns} * cache_line_bytes);
  ProductWriter out(product, "matmul_pack", 1, target);
  const Value packed = out.bound("packed", type, ir::Passing::write_pointer, slot, 0);
  const Value width = out.number("width", blocks.columns), step = out.number("step", blocks.depth);
  const Value across = out.number("across", blocks.column_blocks),
              deep = out.number("deep", blocks.depth_blocks), task = out.group_index();
  out.choose_matrix(task / deep / across);
  const Value left = task / deep % across * width, start = task % deep * step;
  pack_columns(out, product.columns, blocks.tile.columns, left,
               ir::minimum(out.number("columns", product.columns.lines) - left, width), start,
               ir::minimum(out.number("depth", product.depth()) - start, step),
               step * blocks.tile.columns, [&](Value at, const Number& value) {
                 out.store(packed, task * width * step + at, value.real);
               });
  out.add_launch(tasks);
  out.add_to(plan);
  return slot;
}

class CpuTiles {
 public:
  CpuTiles(const TiledProduct& product, const Target& target)
      : product_(product),
        target_(target),
        type_(product.total_type()),
        blocks_(product, target),
        tile_(blocks_.tile),
        line_(cache_line_bytes / align_of(type_)),
        out_(product, product_kernel_name(product.epilogue), 1, target),
        strip_(out_, "strip", type_, std::int64_t{tile_.rows} * (CpuBlocking::max_depth + line_)),
        totals_(out_, "totals", type_,
                std::int64_t{blocks_.depth_blocks > 1 ? CpuBlocking::max_rows : tile_.rows} *
                    totals_pitch()),
        rows_(out_.number("rows", product.rows.lines)),
        depth_(out_.number("depth", product.depth())),
        step_(out_.number("step", blocks_.depth)) {}

  void schedule(Plan& plan) {
    const Value down = out_.number("down", blocks_.row_blocks),
                across = out_.number("across", blocks_.column_blocks),
                tiles = out_.number("tiles", blocks_.row_tiles),
                block_width = out_.number("width", blocks_.columns),
                columns = out_.number("columns", product_.columns.lines);
    const Value task = out_.group_index(), split = task % down, matrix = task / down / across;
    const Value begin = split * tiles / down * tile_.rows,
                end = ir::minimum((split + 1) * tiles / down * tile_.rows, rows_);
    out_.choose_matrix(matrix);
    left_ = task / down % across * block_width;
    width_ = ir::minimum(columns - left_, block_width);
    if (blocks_.packed_matrices > 0) {
      packed_ = out_.bound("packed", type_, ir::Passing::read_pointer,
                           pack_all_columns(product_, blocks_, target_, plan), 0);
      block_size_ = block_width * step_;
      first_block_ = task / down %
                     out_.number("packs", blocks_.packed_matrices * blocks_.column_blocks) *
                     out_.number("deep", blocks_.depth_blocks);
    } else {
      own_panels_.emplace(out_, "panels", type_,
                          std::int64_t{CpuBlocking::max_depth} * blocks_.max_columns);
    }

    const bool reduces = product_.epilogue.reduces != Lines::none;
    const std::int64_t splits = reduces ? blocks_.row_blocks : 1;
    const Slot partials = LineReducer::add_partials(product_, splits, plan);
    if (reduces) {
      LineReducer lines(out_, product_.epilogue, splits, partials);
      reduce_rows(lines, begin, end, matrix * columns + left_, split);
    } else {
      multiply_rows(begin, end, [&](Value row, Value lane, const Number& total) {
        out_.store_consumed(row, left_ + lane, out_.consumed(row, left_ + lane, {total}));
      });
    }
    out_.add_launch(count_of(product_.batch) * blocks_.column_blocks * blocks_.row_blocks);
    out_.add_to(plan);
    plan.steps.back().schedule = text("tile=({}, {}) block=({}, {}, {})", tile_.rows, tile_.columns,
                                      divide_up(blocks_.row_tiles, blocks_.row_blocks) * tile_.rows,
                                      blocks_.columns, blocks_.depth);
    combine_splits(product_, splits, partials, target_, plan);
  }

 private:
  /// Takes a finished element, by its row and its column within the block.
  using Finish = std::function<void(Value, Value, const Number&)>;

  /// The rows of both arrays have a spare cache line, so that they fall into different sets.
  int totals_pitch() const { return blocks_.max_columns + line_; }
  Value place_in_strip(ir::Term row, ir::Term k) {
    const Value zero = out_.index(0);
    if (product_.rows.is_depth_contiguous)
      return (zero + row) * (CpuBlocking::max_depth + line_) + k;
    return (zero + k) * tile_.rows + row;
  }

  /// Copies a tile's rows of `a`. Those beyond the edge repeat the last one.
  void copy_strip(Value top, Value start, Value count) {
    const auto copy = [&](Value i, Value row, Value k) {
      strip_.store(place_in_strip(i, k), out_.load_factor(product_.rows, row, start + k)[0]);
    };
    const auto by_rows = [&] {
      out_.loop(out_.index(0), tile_.rows, 1, [&](Value i) {
        const Value row = ir::minimum(top + i, rows_ - 1);
        out_.lanes(count, CpuBlocking::max_depth, [&](Value k) { copy(i, row, k); });
      });
    };
    const auto by_depth = [&] {
      out_.loop(0, count, 1, [&](Value k) {
        out_.lanes(out_.index(tile_.rows), tile_.rows, [&](Value i) { copy(i, top + i, k); });
      });
    };
    if (product_.rows.is_depth_contiguous) by_rows();
    else out_.when(top + tile_.rows <= rows_, by_depth, by_rows);
  }

  /// Asks for a few cache lines of the next strip, and of the next block of `b`. Together, the
  /// calls of one block cover both, so that the multiplications hide the wait for memory.
  void prefetch(Value top, Value panel, Value start, Value k, Value from) {
    constexpr int strip_lines = 3, panel_lines = 4;
    const Value last = rows_ - 1;
    for (int i = 0; i < strip_lines; ++i) {
      const Value number = panel * strip_lines + i;
      if (product_.rows.is_depth_contiguous) {
        out_.prefetch_factor(product_.rows,
                             ir::minimum(top + tile_.rows + number % tile_.rows, last), start + k);
      } else {
        out_.prefetch_factor(product_.rows, ir::minimum(top + 2 * tile_.rows - 1, last),
                             ir::minimum(start + k + number % line_, depth_ - 1));
      }
    }
    if (own_panels_ || blocks_.depth_blocks == 1) return;
    const Value next = from + ir::select(start + step_ < depth_, block_size_, -block_size_);
    const Value first = top / tile_.rows * panel_lines % tile_.columns;
    for (int i = 0; i < panel_lines; ++i)
      out_.prefetch_at(packed_, next + k * tile_.columns + (first + i) * line_);
  }

  /// `tile` has only constant indices, in loops of one vector, so it stays in registers.
  void multiply_tile(Value top, Value panel, Value start, Value count, Value totals) {
    const int lanes = tile_.columns / 2;
    const ir::NumberStore tile(out_, "tile", type_, std::int64_t{tile_.rows} * tile_.columns);
    const auto for_tile = [&](const std::function<void(Value, Value)>& visit) {
      out_.lanes(out_.index(lanes), lanes, [&](Value lane) {
        for (int i = 0; i < tile_.rows; ++i) {
          for (const int j : {0, lanes})
            visit(lane + (i * tile_.columns + j), totals + (i * totals_pitch() + j) + lane);
        }
      });
    };
    Value from = panel * step_ * tile_.columns;
    if (!own_panels_) from = from + (first_block_ + start / step_) * block_size_;
    for_tile([&](Value at, Value) { tile.store(at, ir::zero_of(out_, type_)); });
    // With a loop of lanes for each row, the compiler broadcasts `a` into one register at a time.
    const auto add_terms = [&](Value k) {
      for (int i = 0; i < tile_.rows; ++i) {
        const Number a = strip_.load(place_in_strip(i, k));
        out_.lanes(out_.index(lanes), lanes, [&](Value lane) {
          for (const int j : {0, lanes}) {
            const Value source = from + k * tile_.columns + j + lane,
                        at = lane + (i * tile_.columns + j);
            const Number b = own_panels_ ? own_panels_->load(source) : out_.load(packed_, source);
            tile.store(at, out_.multiply_add(a, b, tile.load(at)));
          }
        });
      }
    };
    out_.loop(0, count, line_, [&](Value first) {
      prefetch(top, panel, start, first, from);
      out_.loop(first, ir::minimum(first + line_, count), 1, add_terms);
    });
    const auto set = [&] {
      for_tile([&](Value at, Value to) { totals_.store(to, tile.load(at)); });
    };
    const auto add = [&] {
      for_tile(
          [&](Value at, Value to) { totals_.store(to, plus(totals_.load(to), tile.load(at))); });
    };
    if (blocks_.depth_blocks == 1) set();
    else out_.when(ir::equal(start, 0), set, add);
  }

  void multiply_rows(Value begin, Value end, const Finish& finish) {
    const bool is_shallow = blocks_.depth_blocks == 1;
    const Value height = is_shallow ? end - begin : out_.index(CpuBlocking::max_rows);
    const Value panels = (width_ + (tile_.columns - 1)) / tile_.columns;
    out_.loop(begin, end, height, [&](Value first) {
      const Value last = ir::minimum(first + height, end);
      out_.loop(0, depth_, step_, [&](Value start) {
        const Value count = ir::minimum(depth_ - start, step_);
        if (own_panels_) {
          pack_columns(out_, product_.columns, tile_.columns, left_, width_, start, count,
                       step_ * tile_.columns,
                       [&](Value at, const Number& value) { own_panels_->store(at, value); });
        }
        out_.loop(first, last, tile_.rows, [&](Value top) {
          const Value totals = is_shallow ? out_.index(0) : (top - first) * totals_pitch();
          copy_strip(top, start, count);
          out_.loop(0, panels, 1, [&](Value panel) {
            multiply_tile(top, panel, start, count, totals + panel * tile_.columns);
          });
          const Value finished =
              ir::select(start + count < depth_, 0, ir::minimum(last - top, tile_.rows));
          out_.loop(0, finished, 1, [&](Value i) {
            out_.lanes(width_, blocks_.max_columns, [&](Value lane) {
              finish(top + i, lane, totals_.load(totals + i * totals_pitch() + lane));
            });
          });
        });
      });
    });
  }

  void reduce_rows(LineReducer& lines, Value begin, Value end, Value first_line, Value split) {
    const State initial = lines.start(begin);
    std::vector<ir::NumberStore> states;
    for (const Value& part : initial)
      states.emplace_back(out_, "states", part.type(), blocks_.max_columns);
    const auto load = [&](Value lane) {
      State state;
      for (const ir::NumberStore& part : states) state.push_back(part.load(lane).real);
      return state;
    };
    const auto store = [&](Value lane, const State& state) {
      for (std::size_t i = 0; i < state.size(); ++i) states[i].store(lane, state[i]);
    };
    out_.lanes(width_, blocks_.max_columns, [&](Value lane) { store(lane, initial); });
    multiply_rows(begin, end, [&](Value row, Value lane, const Number& total) {
      store(lane, lines.advance(load(lane), out_.consumed(row, left_ + lane, {total}), {row}));
    });
    out_.lanes(width_, blocks_.max_columns, [&](Value lane) {
      lines.store(first_line + lane, split, lines.settled(load(lane)));
    });
  }

  const TiledProduct& product_;
  const Target& target_;
  Type type_;
  CpuBlocking blocks_;
  ProductTile tile_;
  int line_;  ///< the scalars in a cache line
  ProductWriter out_;
  ir::NumberStore strip_, totals_;
  Value rows_, depth_, step_;
  Value left_, width_;  ///< of the task's columns
  /// The panels of `b` are either the task's own, or blocks of `packed_`.
  std::optional<ir::NumberStore> own_panels_;
  Value packed_, first_block_, block_size_;
};

}  // namespace

// The totals take 24 of 32 vector registers, or 12 of the 16 that AVX2 and older have.
ProductTile cpu_tile_of(Type type, const Target& target) {
  return {(target.vector_bytes % 64 == 0 ? 12 : 6) / ir::parts_of(type),
          2 * std::max(target.vector_bytes, 16) / align_of(type)};
}

void schedule_cpu_tiles(const TiledProduct& product, const Target& target, Plan& plan) {
  CpuTiles(product, target).schedule(plan);
}

}  // namespace weft::detail
