// Attention on the CPU. A task's rows lie along the vector lanes, so the softmax needs no shuffles,
// and the columns' operands are read in place, one broadcast element at a time.
#include "ops/attention/kernels/pass.hpp"
#include "toolchain/compiler.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// A product's block of sums, which fills most of the vector registers.
struct RegisterBlock {
  int lanes;    ///< in a vector
  int vectors;  ///< along the rows
  int lines;    ///< across them; it divides the tile and every width

  int rows() const { return lanes * vectors; }
};

RegisterBlock register_block_for(const PassBuffers& pass, const Target& target) {
  const int lanes = std::max(target.vector_bytes, 16) / size_of(pass.score_type());
  const bool has_32_registers = target.vector_bytes == 64 || target.architecture.starts_with("arm");
  return {lanes, static_cast<int>(std::min<std::int64_t>(divide_up(pass.rows(), lanes), 3)),
          has_32_registers ? 8 : 4};
}

/// GCC vectorises a loop of lanes that has a loop inside it, and Clang does not.
bool vectorises_outer_loops() try {
  return compiler_for(Dialect::c).status().version.find("clang") == std::string::npos;
} catch (const Unsupported&) {
  return true;
}

/// Each of its arrays is a list of lines, which have one element for each of the task's rows.
class HostAttention : PassWriter {
 public:
  HostAttention(const PassBuffers& buffers, const RegisterBlock& block, const Target& target)
      : PassWriter(buffers, 1, block.rows(), static_cast<int>(buffers.width()), target),
        block_(block),
        weights_(lines("weights", attention_tile)),
        sums_(lines("sums", pass.width())),
        value_sums_(pass.with_values() ? lines("value_sums", pass.width()) : Value{}),
        peaks_(lines("peaks", 1)),
        totals_(lines("totals", 1)),
        deltas_(lines("deltas", 1)) {}

  void write(Plan& plan) {
    const Value score_rows = transposed(scores[0]);
    const Value slope_rows = pass.has_slopes() ? transposed(slopes[0]) : Value{};
    start_rows();
    loop(begin, end, attention_tile, [&](Value first) {
      const Value count = ir::minimum(end - first, attention_tile);
      multiply(score_rows, scores[1], first, count, weights_);
      change_weights(first, count, [&](Value x, Value /*at*/, const Line& i, const Line& j) {
        return score(x, i, j);
      });
      when(is_edge(first), [&] {
        change_weights(first, count, [&](Value x, Value /*at*/, const Line& i, const Line& j) {
          return bounded(x, i.index, j.index);
        });
      });
      if (pass.pass == AttentionPass::output) rescale_and_exponentiate(count);
      else weigh_for_gradient(slope_rows, first, count);
      add_terms(sums_, terms, first, count);
    });
    store_results();
    finish_pass(plan);
  }

 private:
  Value lines(const char* name, std::int64_t count) {
    return array(name, pass.score_type(), count * block_.rows());
  }
  void for_rows(const LoopBody& body) { lanes(index(block_.rows()), block_.rows(), body); }
  /// The body is given the line, the row, and their place in an array.
  void for_lines(ir::Term count, const std::function<void(Value, Value, Value)>& body) {
    loop(index(0), count, 1,
         [&](Value j) { for_rows([&](Value i) { body(j, i, j * block_.rows() + i); }); });
  }
  Value element(const Matrix& matrix, Value at) {
    return convert(load(matrix.memory, at), pass.score_type());
  }

  Value transposed(const Matrix& matrix) {
    const Value copy = lines("rows", matrix.width);
    loop(index(0), block_.rows(), 1, [&](Value i) {
      const Value start = matrix.start_of(top + i);
      loop(index(0), matrix.width, 1,
           [&](Value k) { store(copy, k * block_.rows() + i, element(matrix, start + k)); });
    });
    return copy;
  }

  /// The queries' residuals take the places of the statistics, the shares that of the totals.
  bool has_row_residuals() const { return pass.pass == AttentionPass::query_gradient; }

  void start_rows() {
    for_lines(pass.width(), [&](Value /*j*/, Value /*i*/, Value at) {
      store(sums_, at, real(0));
      if (pass.with_values()) store(value_sums_, at, real(0));
    });
    for_rows([&](Value i) {
      const Line own = row(top + i);
      store(peaks_, i, has_row_residuals() ? own.peak : lowest_peak());
      store(totals_, i, has_row_residuals() ? own.share : real(0));
      if (has_row_residuals()) store(deltas_, i, own.delta);
    });
  }

  /// Sets a block of lines of `result` to the sum of `factor(line, k)` times line `k` of `vectors`,
  /// for `k` below `depth`. With `adds`, the sum starts from their old values.
  void block_product(Value result, Value first_line, bool adds, Value vectors, ir::Term depth,
                     const std::function<Value(int, Value)>& factor) {
    const int count = block_.lines * block_.vectors;
    const auto for_lanes = [&](const LoopBody& body) {
      lanes(index(block_.lanes), block_.lanes, body);
    };
    const auto place = [&](Value lane, int n) {
      return first_line * block_.rows() + n * block_.lanes + lane;
    };
    // Gives `update` the number of each sum, and the two factors of its term for `k`.
    const auto for_terms = [&](Value lane, Value k, const auto& update) {
      std::vector<Value> a(block_.vectors);
      for (int n = 0; n < block_.vectors; ++n)
        a[n] = load(vectors, k * block_.rows() + n * block_.lanes + lane);
      for (int line = 0; line < block_.lines; ++line) {
        const Value b = factor(line, k);
        for (int n = 0; n < block_.vectors; ++n) update(line * block_.vectors + n, a[n], b);
      }
    };

    if (vectorises_outer_loops()) {
      return for_lanes([&](Value lane) {
        std::vector<Value> sums(count);
        for (int n = 0; n < count; ++n)
          sums[n] = variable("sum", adds ? load(result, place(lane, n)) : real(0));
        loop(index(0), depth, 1, [&](Value k) {
          for_terms(lane, k, [&](int n, Value a, Value b) {
            assign(sums[n], ir::call(Op::fma, {a, b, read(sums[n])}));
          });
        });
        for (int n = 0; n < count; ++n) store(result, place(lane, n), read(sums[n]));
      });
    }
    for (int n = 0; n < count && !adds; ++n)
      for_lanes([&](Value lane) { store(result, place(lane, n), real(0)); });
    loop(index(0), depth, 1, [&](Value k) {
      for_lanes([&](Value lane) {
        for_terms(lane, k, [&](int n, Value a, Value b) {
          store(result, place(lane, n), ir::call(Op::fma, {a, b, load(result, place(lane, n))}));
        });
      });
    });
  }

  void multiply(Value own_rows, const Matrix& others, Value first, Value count, Value result) {
    loop(index(0), count, block_.lines, [&](Value j) {
      std::vector<Value> starts(block_.lines);
      for (int line = 0; line < block_.lines; ++line)
        starts[line] = others.start_of(first + j + line);
      block_product(result, j, false, own_rows, others.width,
                    [&](int line, Value k) { return element(others, starts[line] + k); });
    });
  }

  void add_terms(Value sums, const Matrix& matrix, Value first, Value count) {
    loop(index(0), pass.width(), block_.lines, [&](Value j) {
      const Value start = matrix.start_of(first) + j;
      block_product(sums, j, true, weights_, count, [&](int line, Value k) {
        return element(matrix, start + k * matrix.pitch + line);
      });
    });
  }

  void change_weights(Value first, Value count,
                      const std::function<Value(Value, Value, Line, Line)>& change) {
    loop(index(0), count, 1, [&](Value j) {
      const Line other = column(first + j);
      for_rows([&](Value i) {
        Line own = row(top + i);
        own.peak = load(peaks_, i);
        own.share = load(totals_, i);
        own.delta = load(deltas_, i);
        const Value at = j * block_.rows() + i;
        store(weights_, at, change(load(weights_, at), at, own, other));
      });
    });
  }

  /// One step of the online softmax.
  void rescale_and_exponentiate(Value count) {
    const Value factors = lines("factors", 1);
    for_rows([&](Value i) { store(factors, i, load(peaks_, i)); });
    for_lines(count, [&](Value /*j*/, Value i, Value at) {
      store(peaks_, i, higher(load(peaks_, i), load(weights_, at)));
    });
    for_rows([&](Value i) {
      const Value factor = decay(load(factors, i) - load(peaks_, i));
      store(factors, i, factor);
      store(totals_, i, load(totals_, i) * factor);
    });
    for_lines(count, [&](Value /*j*/, Value i, Value at) {
      const Value weight = decay(load(weights_, at) - load(peaks_, i));
      store(weights_, at, weight);
      store(totals_, i, load(totals_, i) + weight);
    });
    for_lines(pass.width(), [&](Value /*j*/, Value i, Value at) {
      store(sums_, at, load(sums_, at) * load(factors, i));
    });
  }

  void weigh_for_gradient(Value slope_rows, Value first, Value count) {
    const Value products = lines("slopes", attention_tile);
    if (pass.has_slopes()) multiply(slope_rows, slopes[1], first, count, products);
    if (pass.with_values()) {
      change_weights(first, count, [&](Value x, Value /*at*/, const Line& i, const Line& j) {
        return probability(x, i, j);
      });
      add_terms(value_sums_, slopes[1], first, count);
    }
    change_weights(first, count, [&](Value x, Value at, const Line& i, const Line& j) {
      const Value weight = pass.with_values() ? x : probability(x, i, j);
      return pass.has_slopes() ? sloped(weight, load(products, at), i, j) : weight;
    });
  }

  void store_results() {
    loop(index(0), ir::minimum(rows - top, block_.rows()), 1, [&](Value i) {
      const Value total = load(totals_, i), factor = final_factor(total);
      loop(index(0), pass.width(), 1, [&](Value j) {
        const Value at = j * block_.rows() + i;
        store_sums(top + i, j, {load(sums_, at) * factor});
        if (pass.with_values()) store_sums(top + i, j, {load(value_sums_, at)}, 1);
      });
      if (pass.pass == AttentionPass::output) store_statistics(top + i, load(peaks_, i), total);
    });
  }

  RegisterBlock block_;
  Value weights_, sums_, value_sums_, peaks_, totals_, deltas_;
};

}  // namespace

void schedule_host_attention(const PassBuffers& pass, const Target& target, Plan& plan) {
  HostAttention(pass, register_block_for(pass, target), target).write(plan);
}

}  // namespace weft::detail
