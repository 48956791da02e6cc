// Weft's own matrix product on a GPU.
//
// A group computes a square tile through local memory, and each item keeps a few runs of its rows
// and columns in registers. The consumer is applied there. For a reduction, the group goes on to
// the next tiles of the same rows, so that only one result for each row is ever stored.
#include <algorithm>

#include "ops/matmul/kernels/tensor_tile.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;
using Numbers = SideWriter::Numbers;

class GpuTiles {
 public:
  GpuTiles(const TiledProduct& product, const Target& target)
      : product_(product),
        target_(target),
        type_(product.total_type()),
        run_(std::min(vector_bytes / size_of(type_), depth_unroll)),
        item_side_(gpu_tile_side(type_, product.rows.lines, product.columns.lines) / group_side),
        tile_side_(item_side_ * group_side),
        step_(power_below(2 * std::max<std::int64_t>(product.depth(), 8) - 1,
                          std::min(max_panel_bytes / (tile_side_ * size_of(type_)), 32))),
        out_(product, product_kernel_name(product.epilogue), group_side * group_side, target),
        rows_(panel_of(product.rows, out_.item_index() / group_side)),
        columns_(panel_of(product.columns, out_.item_index() % group_side)),
        depth_(out_.number("depth", product.depth())) {
    if (TensorTile::suits(product, target)) tensor_tile_.emplace(out_, product);
    // One group computes while the other loads.
    out_.set_resident_groups(2);
  }

  void schedule(Plan& plan) {
    const std::int64_t down = divide_up(product_.rows.lines, tile_side_),
                       across = divide_up(product_.columns.lines, tile_side_),
                       strips = count_of(product_.batch) * down;
    const bool reduces = product_.epilogue.reduces != Lines::none;
    const std::int64_t tiles_per_split =
        reduces ? divide_up(across, divide_up(target_.parallel_groups, strips)) : 1;
    const std::int64_t splits = divide_up(across, tiles_per_split);

    const Value group = out_.as_index(out_.group_index());
    const Divisor by_splits = out_.divisor("splits", splits), by_down = out_.divisor("down", down);
    const Value strip = by_splits.divide(group), split = group - strip * by_splits.value;
    const Value matrix = by_down.divide(strip), top = (strip - matrix * by_down.value) * tile_side_;
    out_.choose_matrix(matrix);
    const Slot partials = LineReducer::add_partials(product_, reduces ? splits : 1, plan);
    if (reduces) {
      LineReducer lines(out_, product_.epilogue, splits, partials);
      reduce_strip(lines, matrix, top, split, tiles_per_split);
    } else {
      store_tile(top, split * tile_side_);
    }
    out_.add_launch(strips * splits);
    out_.add_to(plan);
    plan.steps.back().schedule = text("tile={} splits={}{}", tile_side_, reduces ? splits : 1,
                                      tensor_tile_ ? " tensor_cores" : "");
    if (reduces) combine_splits(product_, splits, partials, target_, plan);
  }

 private:
  static constexpr int group_side = 16;  ///< a group is a square of items
  static constexpr int depth_unroll = 4;
  /// With two of these, two groups fit the local memory of every GPU's compute unit.
  static constexpr int max_panel_bytes = 16 << 10;
  /// A longer consumer is written for one of an item's rows, in a loop, to keep the kernel small.
  static constexpr int max_unrolled_instructions = 16;

  /// The part of an operand that is in local memory, as `step_` rows of `tile_side_` elements.
  struct Panel {
    const Factor& factor;
    Value memory;
    Value lines;
    Value own;  ///< the first of the item's lines within the tile
  };
  /// Variables, by row and then by column.
  using Totals = std::vector<std::vector<ir::NumberStore>>;

  Panel panel_of(const Factor& factor, Value item) {
    return {factor,
            out_.array("panel", ir::memory_type(type_),
                       std::int64_t{step_} * tile_side_ * ir::parts_of(type_)),
            out_.number("lines", factor.lines), item * run_};
  }

  /// The item's line `i` within the tile. Its runs are far apart, so that neighbouring items read
  /// neighbouring vectors of a panel.
  template <class Index>
  Value own_line(const Panel& panel, Index i) const {
    return panel.own + (i / run_ * (run_ * group_side) + i % run_);
  }

  /// Runs change places by the depth, so that the stores of a transposed operand use all banks.
  Value swizzled(Value line, Value k) const { return line ^ (k / depth_unroll % 8 * run_); }

  /// Copies one step of the operand to local memory, with zeros beyond the summed axis.
  void stage(const Panel& panel, Value first_line, Value start) {
    const bool along_depth = panel.factor.is_depth_contiguous;
    const int width = panel.factor.has_vectors(run_) ? run_ : 1, parts = ir::parts_of(type_);
    const int per_row = (along_depth ? step_ : tile_side_) / width;
    const int vectors = step_ * tile_side_ / width, items = group_side * group_side;
    std::vector<std::pair<std::array<Value, 2>, Numbers>> loaded;
    for (int done = 0; done < vectors; done += items) {
      const Value item = out_.item_index() % std::min(vectors, items);
      const Value fast = item % per_row * width, slow = item / per_row + done / per_row;
      const Value line = along_depth ? slow : fast, k = along_depth ? fast : slow;
      const Value depth = start + out_.as_index(k);
      Numbers values = out_.load_factor(
          panel.factor,
          ir::minimum(first_line + out_.as_index(line), panel.lines - (along_depth ? 1 : width)),
          ir::minimum(depth, depth_ - (along_depth ? width : 1)), width);
      for (Number& value : values) {
        if (product_.depth() % depth_unroll != 0)
          value = ir::choose(depth < depth_, value, ir::zero_of(out_, type_));
      }
      loaded.emplace_back(std::array{line, k}, std::move(values));
    }
    for (const auto& [place, values] : loaded) {
      const Value at = (place[1] * tile_side_ + swizzled(place[0], place[1])) * parts;
      std::vector<Value> scalars;
      for (int i = 0; const Number& value : values) {
        ir::append_memory_parts(value, scalars);
        if (!along_depth) continue;
        out_.store_vector(panel.memory, at + i++ * tile_side_ * parts, scalars);
        scalars.clear();
      }
      if (!along_depth) out_.store_vector(panel.memory, at, scalars);
    }
  }

  /// The item's elements at the depth `first + k` of the panel.
  Numbers staged(const Panel& panel, Value first, int k) {
    const int parts = ir::parts_of(type_);
    const Value origin = first * tile_side_ + swizzled(panel.own, first);
    Numbers values;
    for (int i = 0; i < item_side_; i += run_) {
      const std::vector<Value> scalars = out_.load_vector(
          panel.memory, (origin + (k * tile_side_ + i * group_side)) * parts, run_ * parts);
      for (std::size_t at = 0; at < scalars.size(); at += parts)
        values.push_back(ir::from_memory(type_, std::span(scalars).subspan(at)));
    }
    return values;
  }

  Totals multiply_on_tensor_cores(TensorTile& tile, Value top, Value left) {
    tile.multiply(top, left);
    Totals totals(item_side_);
    for (int i = 0; i < item_side_; ++i) {
      for (int j = 0; j < item_side_; j += run_) {
        for (const Number& total : tile.read(own_line(rows_, i), own_line(columns_, j), run_))
          totals[i].emplace_back("total", total);
      }
    }
    if (product_.epilogue.reduces != Lines::none) out_.barrier();
    return totals;
  }

  /// `has_rows`, if given, tells whether the panel of rows is in place from the previous tile.
  Totals multiply_tile(Value top, Value left, std::optional<Value> has_rows = {}) {
    if (tensor_tile_) return multiply_on_tensor_cores(*tensor_tile_, top, left);
    Totals totals(item_side_);
    const auto clear = [&] {
      for (auto& row : totals) {
        for (int j = 0; j < item_side_; ++j) row.emplace_back("total", ir::zero_of(out_, type_));
      }
    };
    const auto load = [&](Value start) {
      if (has_rows) out_.when(!*has_rows, [&] { stage(rows_, top, start); });
      else stage(rows_, top, start);
      stage(columns_, left, start);
      out_.barrier();
    };
    const auto add = [&](Value start) {
      const Value count = out_.convert(ir::minimum(depth_ - start, step_), Type::i32);
      out_.loop(0, count, depth_unroll, [&](Value first) {
        for (int k = 0; k < depth_unroll; ++k) {
          const Numbers a = staged(rows_, first, k), b = staged(columns_, first, k);
          for (int i = 0; i < item_side_; ++i) {
            for (int j = 0; j < item_side_; ++j)
              totals[i][j].assign(out_.multiply_add(a[i], b[j], totals[i][j].read()));
          }
        }
      });
      out_.barrier();
    };
    if (product_.depth() <= step_) {
      load(out_.index(0));
      clear();
      add(out_.index(0));
    } else {
      has_rows.reset();
      clear();
      out_.loop(0, depth_, step_, [&](Value start) {
        load(start);
        add(start);
      });
    }
    return totals;
  }

  /// Calls `visit(i, row)` for each of the item's rows, where `i` tells which totals and states are
  /// that row's. In a loop they move up instead, as registers have no addresses.
  void for_each_row(const Totals& totals, const std::vector<State>& states, Value top,
                    const std::function<void(int, Value)>& visit) {
    if (product_.epilogue.consumer->instructions <= max_unrolled_instructions) {
      for (int i = 0; i < item_side_; ++i) visit(i, top + out_.as_index(own_line(rows_, i)));
      return;
    }
    out_.loop(out_.constant(Type::i32, 0), item_side_, 1, [&](Value number) {
      visit(0, top + out_.as_index(own_line(rows_, number)));
      for (int i = 1; i < item_side_; ++i) {
        for (int j = 0; j < item_side_; ++j) totals[i - 1][j].assign(totals[i][j].read());
      }
      for (std::size_t part = 0; !states.empty() && part < states[0].size(); ++part) {
        const Value first = out_.read(states[0][part]);
        for (int i = 1; i < item_side_; ++i)
          out_.assign(states[i - 1][part], out_.read(states[i][part]));
        out_.assign(states.back()[part], first);
      }
    });
  }

  /// The number of columns that are consumed together.
  int consumed_width() const { return product_.columns.lines % run_ == 0 ? run_ : 1; }
  Value column_of(Value left, int j) { return left + out_.as_index(own_line(columns_, j)); }

  /// The consumer's values in one of the item's rows. Beyond the edges they are meaningless.
  Numbers consumed_row(const std::vector<ir::NumberStore>& totals, Value row, Value left) {
    const int width = consumed_width();
    Numbers values;
    for (int j = 0; j < item_side_; j += width) {
      Numbers run;
      for (int lane = 0; lane < width; ++lane) run.push_back(totals[j + lane].read());
      run = out_.consumed(ir::minimum(row, rows_.lines - 1),
                          ir::minimum(column_of(left, j), columns_.lines - width), run);
      values.insert(values.end(), run.begin(), run.end());
    }
    return values;
  }

  void store_tile(Value top, Value left) {
    const Totals totals = multiply_tile(top, left);
    const int width = consumed_width();
    // A store may alias what the consumer reads. Rows that are stored together can share loads,
    // such as those of a bias, and more of them would take too many registers.
    constexpr std::size_t max_pending_rows = 4;
    std::vector<std::pair<Value, Numbers>> pending;
    const auto flush = [&] {
      for (const auto& entry : pending) {
        const Value row = entry.first;
        for (int j = 0; j < item_side_; j += width) {
          const Value column = column_of(left, j);
          const auto first = entry.second.begin() + j;
          out_.when((row < rows_.lines) & (column < columns_.lines), [&] {
            out_.store_consumed(row, column, {first, first + width});
          });
        }
      }
      pending.clear();
    };
    const bool is_unrolled = product_.epilogue.consumer->instructions <= max_unrolled_instructions;
    for_each_row(totals, {}, top, [&](int i, Value row) {
      pending.emplace_back(row, consumed_row(totals[i], row, left));
      if (!is_unrolled || pending.size() == max_pending_rows) flush();
    });
  }

  void reduce_strip(LineReducer& lines, Value matrix, Value top, Value split,
                    std::int64_t tiles_per_split) {
    Reducer& reducer = lines.reducer();
    const Value span = out_.number("span", tiles_per_split * tile_side_), begin = split * span;
    std::vector<State> states(item_side_);
    const State initial = lines.start(ir::minimum(column_of(begin, 0), columns_.lines - 1));
    for (State& state : states) state = reducer.variables(initial);
    const Value end = begin + ir::minimum(span, columns_.lines - begin);
    out_.loop(begin, end, tile_side_, [&](Value left) {
      const Totals totals = multiply_tile(top, left, left > begin);
      std::vector<Value> positions, counted;
      for (int j = 0; j < item_side_; ++j) {
        positions.push_back(column_of(left, j));
        counted.push_back(column_of(left, j / consumed_width() * consumed_width()) <
                          columns_.lines);
      }
      for_each_row(totals, states, top, [&](int i, Value row) {
        const State next = lines.advance(reducer.read(states[i]),
                                         consumed_row(totals[i], row, left), positions, counted);
        for (std::size_t part = 0; part < next.size(); ++part)
          out_.assign(states[i][part], next[part]);
      });
    });
    for (State& state : states) state = lines.settled(reducer.read(state));

    // The items of a row exchange half of their states at each level, until each has one left.
    const Value item = out_.item_index();
    for (int gap = group_side / 2; gap > 0; gap /= 2) {
      const std::size_t half = states.size() / 2;
      const Value is_upper = (item & gap) > 0;
      for (std::size_t i = 0; i < std::max<std::size_t>(half, 1); ++i) {
        State kept = states[i], given = states[i];
        for (std::size_t part = 0; half > 0 && part < kept.size(); ++part) {
          kept[part] = ir::select(is_upper, states[i + half][part], states[i][part]);
          given[part] = ir::select(is_upper, states[i][part], states[i + half][part]);
        }
        states[i] = reducer.combine(kept, reducer.shuffle(given, item ^ gap));
      }
      states.resize(std::max<std::size_t>(half, 1));
    }
    const int copies = group_side / item_side_;
    const Value row = top + out_.as_index(own_line(rows_, item % group_side / copies));
    out_.when(ir::equal(item % copies, 0) & (row < rows_.lines),
              [&] { lines.store(matrix * rows_.lines + row, split, states[0]); });
  }

  const TiledProduct& product_;
  const Target& target_;
  Type type_;
  int run_;  ///< the elements of a vector
  int item_side_, tile_side_;
  int step_;  ///< the depth of a panel
  ProductWriter out_;
  Panel rows_, columns_;
  Value depth_;
  std::optional<TensorTile> tensor_tile_;
};

}  // namespace

// A larger tile reuses each load better. Its totals must fit the registers, and not be padding.
int gpu_tile_side(Type type, std::int64_t rows, std::int64_t columns) {
  return size_of(type) <= 4 && std::min(rows, columns) > 64 ? 128 : 64;
}

void schedule_gpu_tiles(const TiledProduct& product, const Target& target, Plan& plan) {
  GpuTiles(product, target).schedule(plan);
}

}  // namespace weft::detail
