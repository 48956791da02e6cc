// What attention's kernels share. Each pass has the same plan: a group owns some rows, streams
// tiles of columns past them, turns each tile's scores into weights, and sums the weights times the
// columns' terms.
//
//   pass            rows     columns  scores  slopes  weights               terms
//   output          queries  keys     q k^T           p, by online softmax  v
//   query_gradient  queries  keys     q k^T   g v^T   p * (slopes - delta)  k
//   key_gradient    keys     queries  k q^T   v g^T   p * (slopes - delta)  q
//   value_gradient  keys     queries  k q^T           p                     g
//
// The keys' pass has both kinds of weights, so it can give the other two gradients as well.
//
// No two groups add to the same element, so the results are deterministic. See T. Dao,
// "FlashAttention-2: Faster Attention with Better Parallelism and Work Partitioning" (2023).
#pragma once

#include "loops/step_writer.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/operands.hpp"

namespace weft::detail {

/// The kernels' matrices are padded with zeros to a multiple of this many columns.
inline constexpr int attention_width_step = 16;
/// The columns of scores in a tile. More would take more registers, and fewer more rescaling.
inline constexpr int attention_tile = 64;

/// The gradients that the keys' pass gives after its own. All must have one padded width.
struct SharedPass {
  bool with_values = false;
  /// If not 0, so many groups take turns at a matrix's blocks of keys, and each adds to a part of
  /// its own of the queries' gradient. Only the tiled kernel does so, and only with the values.
  std::int64_t query_parts = 0;
};

struct AttentionKernel {
  bool with_values() const { return shared.with_values; }
  bool with_queries() const { return shared.query_parts > 0; }
  std::size_t result_count() const {
    return pass == AttentionPass::output || with_queries() ? 3 : with_values() ? 2 : 1;
  }

  AttentionForm form;
  AttentionPass pass;
  SharedPass shared;
  Shape batch;
  std::array<MatrixView, 4> views;  ///< of `q`, `k`, `v` and the cotangent
};

/// The buffers of one pass: its results, the attention's operands, and for a gradient its
/// residuals. A result has the axes (parts, matrices, rows, width), and each part covers an equal
/// span of the columns.
struct PassBuffers : AttentionKernel {
  PassBuffers(const AttentionKernel& kernel, std::vector<BufferRef> buffers);
  PassBuffers(const PassBuffers&) = delete;
  PassBuffers& operator=(const PassBuffers&) = delete;

  bool rows_are_keys() const { return pass >= AttentionPass::key_gradient; }
  bool has_slopes() const {
    return pass == AttentionPass::query_gradient || pass == AttentionPass::key_gradient;
  }
  Type score_type() const { return scale->layout.type; }
  std::int64_t parts() const { return all[0].layout.shape[0]; }
  std::int64_t rows() const { return all[0].layout.shape[2]; }
  std::int64_t width() const { return all[0].layout.shape[3]; }
  std::int64_t columns() const { return terms->layout.shape[terms->layout.shape.size() - 2]; }

  std::vector<BufferRef> all;
  /// The factors of the two products: that of the rows, and that of the columns.
  std::array<const BufferRef*, 2> scores = {}, slopes = {};
  const BufferRef *terms, *scale, *bias = nullptr, *mask = nullptr, *fill = nullptr;
  const BufferRef *peak = nullptr, *share = nullptr, *delta = nullptr;
};

/// Writes a pass's arguments, finds a group's task, and has the arithmetic of a single score.
class PassWriter : public StepWriter {
 public:
  /// The group's matrix in one operand.
  struct Matrix {
    /// The index in `memory` of a row's first element. A row past the end gives the last one.
    ir::Value start_of(ir::Value row) const { return origin + ir::minimum(row, last_row) * pitch; }

    ir::Value memory, origin, last_row, pitch;
    int width;
  };

  /// A row or a column of the scores.
  struct Line {
    ir::Value index;
    ir::Value bias_offset = {}, mask_offset = {};
    ir::Value peak = {}, share = {}, delta = {};  ///< of a query, in a gradient's pass
  };

  /// A group computes `group_rows` rows and `group_width` columns of the result.
  PassWriter(const PassBuffers& buffers, int group_size, int group_rows, int group_width,
             const Target& target);
  void finish_pass(Plan& plan);

  /// A line past the end reads the data of the last one.
  Line row(ir::Value index) { return line(index, true); }
  Line column(ir::Value index) { return line(index, false); }

  /// The score, from the dot product of a query and a key.
  ir::Value score(ir::Value product, const Line& row, const Line& column);
  /// Whether the tile that starts at this column may hold scores that `bounded` changes.
  ir::Value is_edge(ir::Value first_column);
  /// The score, or minus infinity if its column is past the end or causality hides it.
  ir::Value bounded(ir::Value score, ir::Value row, ir::Value column);
  /// `exp(x)`, for an `x` that is not positive.
  ir::Value decay(ir::Value x);
  /// In a gradient's pass, the softmax of a score.
  ir::Value probability(ir::Value score, const Line& row, const Line& column);
  /// The weight in a pass with slopes, without the scale. It is 0 for a filled score.
  ir::Value sloped(ir::Value probability, ir::Value slope, const Line& row, const Line& column);

  /// The peak before any score. It is finite, so that minus infinity has the weight 0.
  ir::Value lowest_peak();
  /// The higher of the two. It ignores a NaN score, which spreads through its weight instead.
  ir::Value higher(ir::Value peak, ir::Value score);
  ir::Value real(double value) { return constant(pass.score_type(), value); }

  /// What a row's sums are multiplied by at the end. Only the output's pass uses the total.
  ir::Value final_factor(ir::Value total);
  /// These take a row that exists. The sums are stored as one aligned vector.
  void store_sums(ir::Value row, ir::Value first, std::vector<ir::Value> sums, int result = 0);
  void store_statistics(ir::Value row, ir::Value peak, ir::Value total);

  /// Runs the body for each block of rows that the group owns, with `top` and `begin` set for it.
  void for_own_blocks(const Body& body);
  /// The group's part of the queries' gradient, in a pass that shares it.
  Matrix query_sums();

  const PassBuffers& pass;
  std::array<Matrix, 2> scores = {}, slopes = {};
  Matrix terms = {};
  ir::Value rows, columns;
  ir::Value top, left;   ///< of the group's part of the result
  ir::Value begin, end;  ///< the columns that the group streams; `begin` starts a tile

 private:
  /// A bias or a mask. A null step stands for an axis along which it is broadcast.
  struct Overlay {
    ir::Value memory, origin;
    std::array<std::optional<ir::Value>, 2> steps;  ///< for the columns, and for the rows
  };

  ir::Value pointer(const char* name, const BufferRef& buffer,
                    ir::Passing passing = ir::Passing::read_pointer);
  ir::Value step_of(const BufferRef& buffer, std::size_t axis);
  ir::Value origin_in(const BufferRef& buffer);
  Matrix matrix_in(const char* name, const BufferRef& buffer);
  Overlay overlay_in(const char* name, const BufferRef& buffer);
  void find_task(int group_width);
  void skip_hidden_queries();
  Line line(ir::Value at, bool is_row);
  ir::Value is_allowed(const Line& row, const Line& column);

  bool on_host_;
  int group_rows_;
  std::int64_t groups_ = 0;
  std::vector<ir::Value> position_;  ///< of the group's matrix in the batch
  ir::Value matrix_, block_, first_result_row_, scale_, fill_;
  Overlay bias_, mask_;
  std::array<ir::Value, 3> results_, residuals_;
};

void schedule_tiled_attention(const PassBuffers& pass, const Target& target, Plan& plan);
void schedule_fragment_attention(const PassBuffers& pass, const Target& target, Plan& plan);
void schedule_host_attention(const PassBuffers& pass, const Target& target, Plan& plan);

}  // namespace weft::detail
