// What Weft's own product kernels share: their operands, and what becomes of each element.
#pragma once

#include "loops/reducer.hpp"
#include "loops/side_writer.hpp"
#include "ops/matmul/products.hpp"

namespace weft::detail {

/// An operand as lines that run along the summed axis: the rows of `a`, or the columns of `b`.
struct Factor {
  /// Whether runs of `width` elements along the contiguous axis are whole and aligned.
  bool has_vectors(int width) const;

  BufferRef buffer;
  std::int64_t lines, depth;
  bool is_depth_contiguous;  ///< if not, neighbouring lines are neighbours in memory
  std::int64_t leading;      ///< the stride of the other axis, in elements
  Shape steps;               ///< the batch strides, in elements
};

/// A product as one kernel sees it. Its rows may be the columns of the result.
struct TiledProduct {
  /// The buffers are those of `OpDef::schedule`, and begin with `a` and `b`.
  TiledProduct(Epilogue what_follows, std::vector<BufferRef> all, bool swaps_sides);

  Type type() const { return rows.buffer.layout.type; }
  Type total_type() const { return is_half(type()) ? Type::f32 : type(); }
  std::int64_t depth() const { return rows.depth; }

  Epilogue epilogue;
  std::vector<BufferRef> buffers;
  bool is_transposed;
  Shape batch;
  Factor rows, columns;
};

class ProductWriter : public SideWriter {
 public:
  ProductWriter(const TiledProduct& product, const std::string& name, int group_size,
                const Target& target);

  /// The calls below refer to the matrix with this row-major number in the batch.
  void choose_matrix(ir::Value number);
  /// `width` elements along the factor's contiguous axis, in the type of the totals.
  Numbers load_factor(const Factor& factor, ir::Value line, ir::Value k, int width = 1);
  /// Starts to copy 16 bytes from there into local memory.
  void copy_factor(const Factor& factor, ir::Value line, ir::Value k, ir::Value local,
                   ir::Value to);
  void prefetch_factor(const Factor& factor, ir::Value line, ir::Value k);
  void prefetch_at(ir::Value memory, ir::Value offset);
  ir::Number multiply_add(const ir::Number& a, const ir::Number& b, const ir::Number& total) const;

  /// Applies the consumer to the totals of a run of columns.
  Numbers consumed(ir::Value row, ir::Value column, Numbers totals);
  /// Stores what `consumed` gave. The product must not be transposed.
  void store_consumed(ir::Value row, ir::Value column, const Numbers& values);

 private:
  struct Source {
    ir::Value memory, leading, origin;
  };

  Source& source_of(const Factor& factor) { return sources_[&factor == &product_.rows ? 0 : 1]; }
  ir::Value offset_in_factor(const Factor& factor, ir::Value line, ir::Value k);
  Coordinates place_of(ir::Value row, ir::Value column) const;

  const TiledProduct& product_;
  bool has_fma_;
  Type offset_type_;
  std::array<Source, 2> sources_;
  Coordinates matrix_;
};

/// The reduction of each line of a product, whose terms an item visits in ascending order. That
/// order settles ties, so a running `argmin` or `argmax` never compares positions.
class LineReducer {
 public:
  /// With several `splits`, each has its own part of every line, and stores into `partials`.
  LineReducer(ProductWriter& out, const Epilogue& epilogue, std::int64_t splits, Slot partials);

  /// Reserves memory for the partial results, if there are any.
  static Slot add_partials(const TiledProduct& product, std::int64_t splits, Plan& plan);

  /// The running state before the item's first term, which is at this position.
  State start(ir::Value position);
  /// `counted`, if given, masks the terms.
  State advance(State running, const std::vector<ir::Number>& terms,
                const std::vector<ir::Value>& positions,
                const std::vector<ir::Value>& counted = {});
  /// A running state as one that `reducer()` can combine.
  State settled(State running);
  Reducer& reducer() { return reducer_; }

  /// Stores the result of a line, or its split's part of it. Lines are numbered across the batch.
  void store(ir::Value line, ir::Value split, const State& state);
  void store_result(ir::Value line, const State& state);
  State load_partial(ir::Value line, ir::Value split);

 private:
  ProductWriter& out_;
  const Epilogue& epilogue_;
  Reducer reducer_;
  State partials_;
  ir::Value lines_;
};

/// Adds the kernel that combines the splits of each line, if there are several.
void combine_splits(const TiledProduct& product, std::int64_t splits, Slot partials,
                    const Target& target, Plan& plan);

/// `matmul`, or `matmul_` and the reduction.
std::string product_kernel_name(const Epilogue& epilogue);

/// On a GPU a reduction runs along the kernel's rows, and on the CPU down its columns.
void schedule_gpu_tiles(const TiledProduct& product, const Target& target, Plan& plan);
void schedule_cpu_tiles(const TiledProduct& product, const Target& target, Plan& plan);

}  // namespace weft::detail
