// Attention on a GPU's plain arithmetic. Each item holds a block of scores and a block of sums in
// registers. The factors pass through local memory a few vectors of depth at a time, so that any
// width fits, and the next chunk is loaded into registers while this one is multiplied.
#include "ops/attention/kernels/pass.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// A group's items form a grid, and those of one row share its scores.
constexpr int items_down = 16, items_across = 8, tiled_items = items_down * items_across;
constexpr int item_scores = attention_tile / items_across;
/// The depth of a chunk, in vectors.
constexpr int chunk_vectors = 4;

struct ItemBlock {
  int rows;
  int sums;  ///< in each row
};

/// Larger blocks need fewer loads from local memory for each product. These fill the registers.
ItemBlock item_block_for(const PassBuffers& pass, const Target& target) {
  const bool is_single = pass.score_type() == Type::f32;
  const std::int64_t strips = divide_up(pass.width(), is_single ? 128 : 64);
  const auto sums = static_cast<int>(round_up(divide_up(pass.width(), strips * items_across), 4));
  // The weights of this many rows take 33 KiB of local memory.
  const int most_rows = is_single ? 8 : 4;
  int rows = target.group_local_bytes() == max_local_bytes ? most_rows : most_rows / 2;
  if (sums > 8) rows = std::min(rows, 4);
  // A second block of sums makes 8 rows spill. That pays only by halving the updates of the
  // queries' gradient.
  if (pass.with_values() && !pass.with_queries()) rows = std::min(rows, 4);
  while (rows > 2 && rows / 2 * items_down >= pass.rows()) rows /= 2;
  return {rows, sums};
}

class TiledAttention : PassWriter {
 public:
  TiledAttention(const PassBuffers& buffers, const ItemBlock& block, const Target& target)
      : PassWriter(buffers, tiled_items, block.rows * items_down, block.sums * items_across,
                   target),
        block_(block),
        type_(pass.score_type()),
        vector_(vector_bytes / size_of(type_)),
        // Neighbouring items share a row or a column, which halves the time of a vector's load.
        down_(item_index() % 2 + item_index() / (2 * items_across) * 2),
        across_(item_index() / 2 % items_across),
        weights_(array("weights", type_, panel_size(block.rows * items_down, attention_tile))),
        chunk_(array("chunk", type_,
                     std::max(column_panel() + panel_size(attention_tile, chunk_depth()),
                              chunk_depth() * block.sums * items_across))),
        fetched_(private_array(type_, std::max(block.rows / 2 + 2, block.sums / 4) * vector_)),
        scores_(private_array(type_, block.rows * item_scores)),
        sums_(private_array(type_, block.rows * block.sums)),
        value_sums_(pass.with_values() ? private_array(type_, block.rows * block.sums) : Value{}),
        peaks_(private_array(type_, block.rows)),
        totals_(private_array(type_, block.rows)) {}

  void write(Plan& plan) {
    for_own_blocks([&] {
      fill(sums_, block_.rows * block_.sums, real(0));
      if (pass.with_values()) fill(value_sums_, block_.rows * block_.sums, real(0));
      fill(peaks_, block_.rows, lowest_peak());
      fill(totals_, block_.rows, real(0));
      fetch_factors(scores, begin, index(0));
      loop(begin, end, attention_tile, [&](Value first) { add_tile(first); });
      store_results();
    });
    finish_pass(plan);
  }

 private:
  /// Each product fetches the first chunk of the next one.
  void add_tile(Value first) {
    const Body for_scores = [&] { fetch_factors(scores, first + attention_tile, index(0)); };
    const Body for_values = [&] { fetch_terms(slopes[1], first); };
    const Body for_slopes = [&] { fetch_factors(slopes, first, index(0)); };
    const Body for_terms = [&] { fetch_terms(terms, first); };
    const Body for_queries = [&] { fetch_terms(scores[0], top); };
    multiply(scores, first,
             pass.with_values()  ? for_values
             : pass.has_slopes() ? for_slopes
                                 : for_terms);
    store_weights(first);
    if (pass.with_values()) add_terms(value_sums_, slopes[1], first, for_slopes);
    if (pass.has_slopes()) {
      multiply(slopes, first, for_terms);
      apply_slopes(first);
    }
    add_terms(sums_, terms, first, pass.with_queries() ? for_queries : for_scores);
    if (pass.with_queries()) add_to_queries(first, for_scores);
  }

  int chunk_depth() const { return chunk_vectors * vector_; }
  Value small(int number) { return constant(Type::i32, number); }

  // A panel holds the first vector of each line, then the second of each, and so on. The gap of two
  // vectors between those avoids bank conflicts.
  int panel_size(int lines, int depth) const { return (lines + 2) * depth; }
  Value in_panel(int lines, Value line, Value vector) const {
    return (vector * (lines + 2) + line) * vector_;
  }
  int group_rows() const { return block_.rows * items_down; }
  /// The columns of the result that a group computes.
  int strip() const { return block_.sums * items_across; }
  /// Where the columns' panel starts in the chunk, after that of the rows.
  int column_panel() const { return panel_size(group_rows(), chunk_depth()); }

  Value local_row(Value i) const { return down_ + i * items_down; }
  Value row_of(Value i) { return top + as_index(local_row(i)); }
  /// An item's columns come in whole vectors.
  Value local_column(Value j) const {
    return (j / vector_ * items_across + across_) * vector_ + j % vector_;
  }
  Value column_of(Value first, Value j) { return first + as_index(local_column(j)); }

  void fill(Value registers, int count, Value value) {
    unrolled(count, [&](Value i) { store(registers, i, value); });
  }
  void keep_fetched(int slot, const std::vector<Value>& vector) {
    for (int e = 0; e < vector_; ++e) store(fetched_, small(slot * vector_ + e), vector[e]);
  }
  void stage_fetched(int slot, Value at) {
    std::vector<Value> vector(vector_);
    for (int e = 0; e < vector_; ++e) vector[e] = load(fetched_, small(slot * vector_ + e));
    store_vector(chunk_, at, vector);
  }

  /// Visits the vectors of a chunk of factors that this item copies, with their side and line.
  void for_own_factors(const std::function<void(int, int, Value)>& visit) {
    constexpr int lines_at_once = tiled_items / chunk_vectors;
    for (int side = 0, slot = 0; side < 2; ++side) {
      for (int line = 0; line < (side == 0 ? group_rows() : attention_tile); line += lines_at_once)
        visit(slot++, side, item_index() / chunk_vectors + line);
    }
  }
  void fetch_factors(const std::array<Matrix, 2>& factors, Value first, Value depth) {
    const Value offset = depth + as_index(item_index() % chunk_vectors * vector_);
    for_own_factors([&](int slot, int side, Value line) {
      const Value start = factors[side].start_of((side == 0 ? top : first) + as_index(line));
      keep_fetched(slot, load_vector(factors[side].memory, start + offset, vector_));
    });
  }
  /// The columns' factor is transposed, so that its vectors run along the item's block as those of
  /// the terms do. Vectors along the depth would make half of the products conflict in a register
  /// bank.
  void stage_factors() {
    for_own_factors([&](int slot, int side, Value line) {
      const Value vector = item_index() % chunk_vectors;
      if (side == 0) return stage_fetched(slot, in_panel(group_rows(), line, vector));
      const Value start = in_panel(attention_tile, small(0), vector) + line + column_panel();
      for (int e = 0; e < vector_; ++e)
        store(chunk_, start + e * attention_tile, load(fetched_, small(slot * vector_ + e)));
    });
  }

  void fetch_terms(const Matrix& matrix, Value first) {
    const int line_vectors = block_.sums * items_across / vector_;
    for (int slot = 0; slot < block_.sums / 4; ++slot) {
      const Value number = as_index(item_index() + slot * tiled_items);
      const Value offset =
          ir::minimum(left + number % line_vectors * vector_, matrix.width - vector_);
      keep_fetched(
          slot, load_vector(matrix.memory, matrix.start_of(first + number / line_vectors) + offset,
                            vector_));
    }
  }

  /// Adds one chunk's products to a block with `count` columns. The rows' vectors start at
  /// `first_vector` of a panel. `columns_at` gives where the chunk holds the lines of the other
  /// factor for one such vector.
  void add_products(Value block, int count, Value panel, Value first_vector,
                    const std::function<Value(Value)>& columns_at) {
    unrolled(chunk_vectors, [&](Value step) {
      std::vector<Value> b;
      for (int n = 0; n < count * vector_; n += vector_) {
        const Value at = columns_at(step) + n / count * count * items_across;
        std::ranges::copy(load_vector(chunk_, at + local_column(small(n % count)), vector_),
                          std::back_inserter(b));
      }
      unrolled(block_.rows, [&](Value i) {
        const std::vector<Value> a =
            load_vector(panel, in_panel(group_rows(), local_row(i), first_vector + step), vector_);
        for (int n = 0; n < count * vector_; ++n) {
          const Value own = i * count + n % count;
          store(block, own, ir::call(Op::fma, {a[n / count], b[n], load(block, own)}));
        }
      });
    });
  }

  /// Sets the block of scores to a product whose first chunk has been fetched.
  void multiply(const std::array<Matrix, 2>& factors, Value first, const Body& fetch_next) {
    fill(scores_, block_.rows * item_scores, real(0));
    loop(index(0), factors[0].width, chunk_depth(), [&](Value depth) {
      barrier();
      stage_factors();
      barrier();
      const Value next = depth + chunk_depth();
      when(
          next < factors[0].width, [&] { fetch_factors(factors, first, next); }, fetch_next);
      add_products(scores_, item_scores, chunk_, small(0), [&](Value step) {
        return in_panel(attention_tile, small(0), step) + column_panel();
      });
    });
  }

  /// Combines a value among the items that share a row.
  Value across_row(Value value, const std::function<Value(Value, Value)>& combine) {
    for (int bit = 2; bit < 2 * items_across; bit *= 2)
      value = combine(value, shuffle(value, item_index() ^ bit));
    return value;
  }

  void change_scores(Value first, const std::function<Value(Value, Line, Line)>& change) {
    unrolled(block_.rows, [&](Value i) {
      const Line own = row(row_of(i));
      unrolled(item_scores, [&](Value j) {
        const Value at = i * item_scores + j;
        store(scores_, at, change(load(scores_, at), own, column(column_of(first, j))));
      });
    });
  }

  /// One step of the online softmax. Each item keeps the total of its own columns.
  void rescale_and_exponentiate() {
    unrolled(block_.rows, [&](Value i) {
      const Value before = load(peaks_, i);
      Value peak = before;
      for (int j = 0; j < item_scores; ++j) peak = higher(peak, load(scores_, i * item_scores + j));
      peak = across_row(peak, [&](Value a, Value b) { return higher(a, b); });
      const Value factor = decay(before - peak);
      Value total = load(totals_, i) * factor;
      for (int j = 0; j < item_scores; ++j) {
        const Value weight = decay(load(scores_, i * item_scores + j) - peak);
        store(scores_, i * item_scores + j, weight);
        total = total + weight;
      }
      store(peaks_, i, peak);
      store(totals_, i, total);
      unrolled(block_.sums, [&](Value j) {
        store(sums_, i * block_.sums + j, load(sums_, i * block_.sums + j) * factor);
      });
    });
  }

  /// Sets each of the item's vectors of weights. `make` is given its row, first column and place.
  void set_weights(const std::function<std::vector<Value>(Value, Value, Value)>& make) {
    unrolled(block_.rows, [&](Value i) {
      unrolled(item_scores / vector_, [&](Value n) {
        const Value at = in_panel(group_rows(), local_row(i), n * items_across + across_);
        store_vector(weights_, at, make(i, n * vector_, at));
      });
    });
  }

  void store_weights(Value first) {
    change_scores(first, [&](Value x, const Line& i, const Line& j) { return score(x, i, j); });
    when(is_edge(first), [&] {
      change_scores(first, [&](Value x, const Line& i, const Line& j) {
        return bounded(x, i.index, j.index);
      });
    });
    if (pass.pass == AttentionPass::output) rescale_and_exponentiate();
    else
      change_scores(first,
                    [&](Value x, const Line& i, const Line& j) { return probability(x, i, j); });
    set_weights([&](Value i, Value j, Value /*at*/) {
      std::vector<Value> vector(vector_);
      for (int e = 0; e < vector_; ++e) vector[e] = load(scores_, i * item_scores + j + e);
      return vector;
    });
  }

  void apply_slopes(Value first) {
    set_weights([&](Value i, Value j, Value at) {
      std::vector<Value> vector = load_vector(weights_, at, vector_);
      const Line own = row(row_of(i));
      for (int e = 0; e < vector_; ++e)
        vector[e] = sloped(vector[e], load(scores_, i * item_scores + j + e), own,
                           column(column_of(first, j + e)));
      // The queries' gradient sums over the rows, so those past the end must not count.
      if (pass.with_queries())
        for (Value& weight : vector) weight = ir::select(own.index < rows, weight, 0);
      return vector;
    });
  }

  /// Passes `count` lines of a matrix through the chunk. The first chunk has been fetched, and
  /// `use` is given how many lines came before each.
  void stream_terms(const Matrix& matrix, Value first, int count, const Body& fetch_next,
                    const LoopBody& use) {
    loop(small(0), count, chunk_depth(), [&](Value depth) {
      const Value start = first + as_index(depth);
      barrier();
      for (int slot = 0; slot < block_.sums / 4; ++slot) {
        const Value at = (item_index() + slot * tiled_items) * vector_;
        // A line past the end has the weight 0, and must not multiply an infinity.
        when(
            start + as_index(at / strip()) <= matrix.last_row, [&] { stage_fetched(slot, at); },
            [&] { store_vector(chunk_, at, std::vector(vector_, real(0))); });
      }
      barrier();
      when(
          depth + chunk_depth() < count, [&] { fetch_terms(matrix, start + chunk_depth()); },
          fetch_next);
      use(depth);
    });
  }

  /// Adds the weights times a tile of the matrix.
  void add_terms(Value sums, const Matrix& matrix, Value first, const Body& fetch_next) {
    stream_terms(matrix, first, attention_tile, fetch_next, [&](Value depth) {
      add_products(sums, block_.sums, weights_, depth / vector_,
                   [&](Value step) { return step * vector_ * strip(); });
    });
  }

  /// Adds the transposed weights times the group's keys to a tile of the queries' gradient. An
  /// element belongs to the same item for every block of keys, so its terms come in a fixed order.
  void add_to_queries(Value first, const Body& fetch_next) {
    constexpr int item_queries = attention_tile / items_down;
    const Value block = private_array(type_, item_queries * block_.sums);
    fill(block, item_queries * block_.sums, real(0));
    stream_terms(scores[0], top, group_rows(), fetch_next, [&](Value depth) {
      unrolled(chunk_depth(), [&](Value key) {
        std::vector<Value> a, b;
        for (int i = 0; i < item_queries; i += vector_) {
          const Value at = in_panel(group_rows(), depth + key, down_ + i / vector_ * items_down);
          std::ranges::copy(load_vector(weights_, at, vector_), std::back_inserter(a));
        }
        for (int j = 0; j < block_.sums; j += vector_) {
          const Value at = key * strip() + local_column(small(j));
          std::ranges::copy(load_vector(chunk_, at, vector_), std::back_inserter(b));
        }
        for (int n = 0; n < item_queries * block_.sums; ++n)
          store(block, small(n),
                ir::call(Op::fma, {a[n / block_.sums], b[n % block_.sums], load(block, small(n))}));
      });
    });

    // All the loads come before any store, so that their latencies overlap.
    const Matrix result = query_sums();
    const auto for_vectors = [&](const std::function<void(int, Value, Value)>& visit) {
      for (int n = 0; n < item_queries * block_.sums; n += vector_) {
        const int i = n / block_.sums;
        visit(n, first + as_index((down_ + i / vector_ * items_down) * vector_ + i % vector_),
              column_of(left, small(n % block_.sums)));
      }
    };
    const Value factor = final_factor({});
    std::vector<std::vector<Value>> updated;
    for_vectors([&](int n, Value query, Value at) {
      updated.push_back(load_vector(
          result.memory, result.start_of(query) + ir::minimum(at, index(result.width - vector_)),
          vector_));
      for (int e = 0; e < vector_; ++e)
        updated.back()[e] =
            ir::call(Op::fma, {load(block, small(n + e)), factor, updated.back()[e]});
    });
    for_vectors([&](int n, Value query, Value at) {
      when((query < columns) & (at < result.width),
           [&] { store_vector(result.memory, result.start_of(query) + at, updated[n / vector_]); });
    });
  }

  void store_results() {
    const bool has_statistics = pass.pass == AttentionPass::output;
    unrolled(block_.rows, [&](Value i) {
      Value total = load(totals_, i);
      if (has_statistics) total = across_row(total, [](Value a, Value b) { return a + b; });
      const Value factor = final_factor(total);
      when(row_of(i) < rows, [&] {
        for (int j = 0; j < block_.sums; j += vector_) {
          std::vector<Value> vector(vector_), of_values(vector_);
          for (int e = 0; e < vector_; ++e) {
            vector[e] = load(sums_, i * block_.sums + j + e) * factor;
            if (pass.with_values()) of_values[e] = load(value_sums_, i * block_.sums + j + e);
          }
          const Value at = column_of(left, small(j));
          when(at < pass.width(), [&] {
            store_sums(row_of(i), at, vector);
            if (pass.with_values()) store_sums(row_of(i), at, of_values, 1);
          });
        }
        if (has_statistics)
          when(ir::equal(column_of(left, small(0)), 0),
               [&] { store_statistics(row_of(i), load(peaks_, i), total); });
      });
    });
  }

  ItemBlock block_;
  Type type_;
  int vector_;  ///< elements in a vector
  Value down_, across_;
  Value weights_, chunk_;                                        ///< in local memory
  Value fetched_, scores_, sums_, value_sums_, peaks_, totals_;  ///< in registers
};

}  // namespace

void schedule_tiled_attention(const PassBuffers& pass, const Target& target, Plan& plan) {
  TiledAttention(pass, item_block_for(pass, target), target).write(plan);
}

}  // namespace weft::detail
