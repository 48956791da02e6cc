// Attention of 16-bit floats on tensor cores. Each subgroup keeps its rows' factors, scores and
// sums in registers, as blocks of 16 x 16. The columns' operands pass through two stages of local
// memory, one of which is filled while the other is multiplied.
#include "codegen/tensor_cores.hpp"

#include "ops/attention/kernels/pass.hpp"

namespace weft::detail {
namespace {

using ir::Value;

constexpr int block_side = ir::FragmentLayout::rows, fragment_subgroups = 4;
/// The elements of a vector. As padding after each line of a stage, it avoids bank conflicts.
constexpr int vector_halves = 8;

struct FragmentTiling {
  int row_blocks;   ///< of a subgroup
  int sum_blocks;   ///< across the group's strip of the result
  int stage_lines;  ///< columns in a stage
  int step_blocks;  ///< of columns, whose scores are held at once
};

/// The two matrices that a pass streams. The terms of a pass with slopes are the first.
std::array<const BufferRef*, 2> streamed_in(const PassBuffers& pass) {
  return {pass.scores[1], pass.has_slopes() ? pass.slopes[1] : pass.terms};
}

FragmentTiling fragment_tiling_for(const PassBuffers& pass, const Target& target) {
  const auto [first, second] = streamed_in(pass);
  const std::int64_t widths = first->layout.shape.back() + second->layout.shape.back();
  const std::int64_t blocks = pass.width() / block_side;
  // A second block of rows halves the loads from local memory, if the registers can hold it.
  const bool has_room = widths <= 128 && !pass.with_values();
  FragmentTiling tiling{has_room && pass.rows() > fragment_subgroups * block_side ? 2 : 1,
                        static_cast<int>(divide_up(blocks, divide_up(blocks, 8))), attention_tile,
                        0};
  while (tiling.stage_lines > block_side &&
         4 * tiling.stage_lines * (widths + 2 * vector_halves) > target.group_local_bytes())
    tiling.stage_lines /= 2;
  // The online softmax rescales the sums at each step. A gradient needs its registers for slopes.
  tiling.step_blocks = std::min(tiling.stage_lines / block_side,
                                pass.pass == AttentionPass::output ? 4 : 2 / tiling.row_blocks);
  return tiling;
}

/// Every block, whether of factors, scores or sums, is held in the layout of a left factor.
class FragmentAttention : PassWriter {
 public:
  FragmentAttention(const PassBuffers& buffers, const FragmentTiling& tiling, const Target& target)
      : PassWriter(buffers, fragment_subgroups * target.subgroup_width,
                   fragment_subgroups * tiling.row_blocks * block_side,
                   tiling.sum_blocks * block_side, target),
        tiling_(tiling),
        layout_{target.subgroup_width},
        elements_(layout_.left_elements()),
        loads_whole_(target.loads_fragments()),
        type_(terms.memory.type()),
        lane_(item_index() & (layout_.lanes - 1)),
        streams_{stream_of(scores[1]), stream_of(pass.has_slopes() ? slopes[1] : terms)},
        scores_(blocks(tiling.step_blocks)),
        slopes_(blocks(tiling.step_blocks)),
        sums_(blocks(tiling.sum_blocks)),
        value_sums_(pass.with_values() ? blocks(tiling.sum_blocks) : Value{}),
        peaks_(private_array(Type::f32, 2 * tiling.row_blocks)),
        totals_(private_array(Type::f32, 2 * tiling.row_blocks)) {}

  void write(Plan& plan) {
    const int lines = tiling_.stage_lines;
    fill_stage(small(0), begin);
    const Value score_rows = own_rows(scores[0]);
    const Value slope_rows = pass.has_slopes() ? own_rows(slopes[0]) : Value{};
    clear(sums_, tiling_.sum_blocks);
    if (pass.with_values()) clear(value_sums_, tiling_.sum_blocks);
    unrolled(2 * tiling_.row_blocks, [&](Value i) {
      store(peaks_, i, lowest_peak());
      store(totals_, i, real(0));
    });
    loop(begin, end, lines, [&](Value start) {
      const Value stage = convert((start - begin) & lines, Type::i32);
      barrier();
      when(start + lines < end, [&] { fill_stage(lines - stage, start + lines); });
      loop(small(0), lines, tiling_.step_blocks * block_side, [&](Value step) {
        multiply(scores_, score_rows, streams_[0], stage + step);
        if (pass.has_slopes()) multiply(slopes_, slope_rows, streams_[1], stage + step);
        weigh(start + as_index(step));
        if (pass.with_values()) add_terms(value_sums_, streams_[1], stage + step);
        if (pass.has_slopes()) apply_slopes(start + as_index(step));
        add_terms(sums_, streams_[pass.has_slopes() ? 0 : 1], stage + step);
      });
    });
    // A group must not end while it has copies under way.
    barrier();
    store_results();
    finish_pass(plan);
  }

 private:
  /// A streamed matrix, and the lines of its two stages.
  struct Stream {
    int pitch() const { return matrix.width + vector_halves; }

    Matrix matrix;
    Value staged;
  };
  using Words = std::vector<Value>;

  Value small(int number) { return constant(Type::i32, number); }
  Stream stream_of(const Matrix& matrix) {
    return {matrix, array("stages", matrix.memory.type(),
                          2 * tiling_.stage_lines * (matrix.width + vector_halves))};
  }

  /// Registers for `across` blocks in each block of rows.
  Value blocks(int across) {
    return private_array(Type::f32, tiling_.row_blocks * across * elements_);
  }
  Value block_start(Value i, Value j) const { return (j * tiling_.row_blocks + i) * elements_; }
  void clear(Value registers, int across) {
    unrolled(tiling_.row_blocks * across * elements_,
             [&](Value i) { store(registers, i, real(0)); });
  }

  /// A lane holds four elements of one or two rows of a block. These are the rows, and the
  /// elements.
  int lane_rows() const { return elements_ / 4; }
  int element_of(int row, int n) const {
    return lane_rows() == 1 ? n : 2 * row + n % 2 + n / 2 * 4;
  }
  Value row_of(Value i, int element) {
    const Value block = item_index() / layout_.lanes * tiling_.row_blocks + i;
    return top + as_index(block * block_side + layout_.left(lane_, element).row);
  }
  Value column_of(Value first, Value j, int element) {
    return first + as_index(j * block_side + layout_.left(lane_, element).column);
  }

  /// The words of the rows' factor, for each block of depth.
  Value own_rows(const Matrix& matrix) {
    const int depth_blocks = matrix.width / block_side;
    const Value words = private_array(Type::u32, tiling_.row_blocks * depth_blocks * elements_ / 2);
    for_blocks(depth_blocks, [&](Value i, Value k) {
      for (int e = 0; e < elements_; e += 2) {
        const Value at = column_of(matrix.start_of(row_of(i, e)), k, e);
        store(words, (block_start(i, k) + e) / 2, load(alias(matrix.memory, Type::u32), at >> 1));
      }
    });
    return words;
  }

  void for_blocks(int across, const std::function<void(Value, Value)>& body) {
    unrolled(across, [&](Value j) { unrolled(tiling_.row_blocks, [&](Value i) { body(i, j); }); });
  }

  /// Lines past the end become zeros, so that their weight of 0 multiplies no infinity.
  void fill_stage(Value first_line, Value first) {
    for (const Stream& stream : streams_) {
      const int across = stream.matrix.width / vector_halves, items = kernel().group_size;
      const int vectors = tiling_.stage_lines * across;
      unrolled(static_cast<int>(divide_up(vectors, items)), [&](Value round) {
        const Value number = convert(item_index() + round * items, Type::u32);
        const Value line = convert(number / across, Type::i32),
                    offset = convert(number % across * vector_halves, Type::i32);
        const Value at = (first_line + line) * stream.pitch() + offset,
                    from = first + as_index(line);
        const auto copy = [&] {
          when(
              from < columns,
              [&] {
                copy_to_local(stream.staged, at, stream.matrix.memory,
                              stream.matrix.start_of(from) + as_index(offset));
              },
              [&] {
                store_vector(stream.staged, at, std::vector(vector_halves, constant(type_, 0)));
              });
        };
        if (vectors % items == 0) copy();
        else when(number < vectors, copy);
      });
    }
  }

  /// The staged block at this line and offset, or its transpose.
  Words staged_block(const Stream& stream, Value line, Value offset, bool transposes) {
    const Value corner = line * stream.pitch() + offset;
    if (loads_whole_) {
      const Value down = transposes ? (lane_ & 7) + (lane_ >> 4) * 8 : lane_ & 15;
      const Value across = transposes ? lane_ & 8 : (lane_ >> 4) * 8;
      return ir::load_fragments(stream.staged, corner + (down * stream.pitch() + across),
                                transposes);
    }
    std::vector<Value> halves(elements_);
    for (int e = 0; e < elements_; ++e) {
      const auto [i, j] = layout_.left(lane_, e);
      halves[e] = load(stream.staged,
                       corner + (transposes ? j * stream.pitch() + i : i * stream.pitch() + j));
    }
    return ir::packed_in_pairs(halves);
  }

  /// Adds `a b^T` to the block that starts at `at`.
  void add_product(Value registers, Value at, const Words& a, const Words& b) {
    for (int half = 0; half < lane_rows(); ++half) {
      std::array<Value, ir::FragmentLayout::sum_elements> old;
      for (int e = 0; e < 4; ++e) old[e] = load(registers, at + (4 * half + e));
      // With 64 lanes, the sums of the transposed product have the layout of a left factor.
      const std::vector<Value> sums =
          lane_rows() == 1
              ? ir::multiply_fragments(type_, b, a, old)
              : ir::multiply_fragments(type_, a, std::array{b[half], b[half + 2]}, old);
      for (int e = 0; e < 4; ++e) store(registers, at + (4 * half + e), sums[e]);
    }
  }

  void multiply(Value result, Value row_words, const Stream& stream, Value first_line) {
    clear(result, tiling_.step_blocks);
    unrolled(stream.matrix.width / block_side, [&](Value k) {
      unrolled(tiling_.step_blocks, [&](Value j) {
        const Words b = staged_block(stream, first_line + j * block_side, k * block_side, false);
        unrolled(tiling_.row_blocks, [&](Value i) {
          Words a(elements_ / 2);
          for (int word = 0; word < elements_ / 2; ++word)
            a[word] = load(row_words, block_start(i, k) / 2 + word);
          add_product(result, block_start(i, j), a, b);
        });
      });
    });
  }

  void add_terms(Value sums, const Stream& stream, Value first_line) {
    unrolled(tiling_.step_blocks, [&](Value k) {
      unrolled(tiling_.sum_blocks, [&](Value j) {
        const Value offset =
            ir::minimum(convert(left, Type::i32) + j * block_side, terms.width - block_side);
        const Words b = staged_block(stream, first_line + k * block_side, offset, true);
        unrolled(tiling_.row_blocks, [&](Value i) {
          std::vector<Value> weights(elements_);
          for (int e = 0; e < elements_; ++e)
            weights[e] = convert(load(scores_, block_start(i, k) + e), type_);
          add_product(sums, block_start(i, j), ir::packed_in_pairs(weights), b);
        });
      });
    });
  }

  /// `change` is given a score, its place, its row and its column.
  void change_scores(Value first, const std::function<Value(Value, Value, Line, Line)>& change) {
    for_blocks(tiling_.step_blocks, [&](Value i, Value j) {
      for (int e = 0; e < elements_; ++e) {
        const Value at = block_start(i, j) + e;
        store(scores_, at,
              change(load(scores_, at), at, row(row_of(i, e)), column(column_of(first, j, e))));
      }
    });
  }

  void weigh(Value first) {
    change_scores(
        first, [&](Value x, Value /*at*/, const Line& i, const Line& j) { return score(x, i, j); });
    when(is_edge(first), [&] {
      change_scores(first, [&](Value x, Value /*at*/, const Line& i, const Line& j) {
        return bounded(x, i.index, j.index);
      });
    });
    if (pass.pass == AttentionPass::output) return rescale_and_exponentiate();
    change_scores(first, [&](Value x, Value /*at*/, const Line& i, const Line& j) {
      return probability(x, i, j);
    });
  }

  void apply_slopes(Value first) {
    change_scores(first, [&](Value x, Value at, const Line& i, const Line& j) {
      return sloped(x, load(slopes_, at), i, j);
    });
  }

  /// Combines a value among the four lanes that share a row.
  Value across_row(Value value, const std::function<Value(Value, Value)>& combine) {
    const int lowest = lane_rows() == 1 ? block_side : 1;
    for (const int bit : {lowest, 2 * lowest})
      value = combine(value, shuffle(value, item_index() ^ bit));
    return value;
  }

  /// Visits the places of the lane's elements in one of its rows.
  void for_row(int across, Value i, int row, const LoopBody& body) {
    unrolled(across, [&](Value j) {
      for (int n = 0; n < 4; ++n) body(block_start(i, j) + element_of(row, n));
    });
  }

  /// One step of the online softmax. Each lane keeps the total of its own columns.
  void rescale_and_exponentiate() {
    unrolled(tiling_.row_blocks, [&](Value i) {
      for (int r = 0; r < lane_rows(); ++r) {
        const Value own = i * 2 + r, before = load(peaks_, own);
        for_row(tiling_.step_blocks, i, r, [&](Value at) {
          store(peaks_, own, higher(load(peaks_, own), load(scores_, at)));
        });
        const Value peak =
            across_row(load(peaks_, own), [&](Value a, Value b) { return higher(a, b); });
        const Value factor = decay(before - peak);
        store(peaks_, own, peak);
        store(totals_, own, load(totals_, own) * factor);
        for_row(tiling_.step_blocks, i, r, [&](Value at) {
          const Value weight = decay(load(scores_, at) - peak);
          store(scores_, at, weight);
          store(totals_, own, load(totals_, own) + weight);
        });
        for_row(tiling_.sum_blocks, i, r,
                [&](Value at) { store(sums_, at, load(sums_, at) * factor); });
      }
    });
  }

  void store_results() {
    const bool has_statistics = pass.pass == AttentionPass::output;
    unrolled(tiling_.row_blocks, [&](Value i) {
      for (int r = 0; r < lane_rows(); ++r) {
        Value total = load(totals_, i * 2 + r);
        if (has_statistics) total = across_row(total, [](Value a, Value b) { return a + b; });
        const Value factor = final_factor(total), own = row_of(i, element_of(r, 0));
        unrolled(tiling_.sum_blocks, [&](Value j) {
          for (const int e : {element_of(r, 0), element_of(r, 2)}) {
            const Value at = block_start(i, j) + e, first = column_of(left, j, e);
            when((own < rows) & (first < pass.width()), [&] {
              store_sums(own, first, {load(sums_, at) * factor, load(sums_, at + 1) * factor});
              if (pass.with_values())
                store_sums(own, first, {load(value_sums_, at), load(value_sums_, at + 1)}, 1);
            });
          }
        });
        if (has_statistics)
          when((own < rows) & ir::equal(column_of(left, small(0), 0), 0),
               [&] { store_statistics(own, load(peaks_, i * 2 + r), total); });
      }
    });
  }

  FragmentTiling tiling_;
  ir::FragmentLayout layout_;
  int elements_;      ///< that a lane holds of a block
  bool loads_whole_;  ///< a block by one instruction
  Type type_;
  Value lane_;
  std::array<Stream, 2> streams_;
  Value scores_, slopes_, sums_, value_sums_, peaks_, totals_;  ///< in registers
};

}  // namespace

void schedule_fragment_attention(const PassBuffers& pass, const Target& target, Plan& plan) {
  FragmentAttention(pass, fragment_tiling_for(pass, target), target).write(plan);
}

}  // namespace weft::detail
