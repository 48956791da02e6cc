// Shares the long rows of a sparse product among a GPU's groups, with no wait and no atomics.
//
// A tile is a few neighbouring rows, which one group or item owns. Every `spacing`-th entry of the
// matrix is a marker. A tile of more than twice that many entries is heavy, and is cut at its
// markers into pieces. The product then takes three launches: owners sum the light tiles and note
// the heavy ones, helper groups sum the pieces, and helpers add up each row's pieces in order.
//
// One kernel for owners and helpers would save a launch, but its registers would slow the owners.
#pragma once

#include "ops/sparse/kernels/product_writer.hpp"

namespace weft::detail {

struct Pieces {
  /// `min_spacing` is rounded up to a power of 2. A piece has up to `sums_per_marker` sums.
  Pieces(const SparseProductTask& task, int rows_in_tile, std::int64_t min_spacing,
         std::int64_t sums_per_marker, Plan& plan);

  int tile_rows;
  std::int64_t spacing, markers;
  std::int64_t helpers;  ///< groups, for each replica
  BufferRef tiles;       ///< of each marker, or -1 if that tile is light
  BufferRef sums;
};

class PieceWriter {
 public:
  using Span = SparseProductWriter::Span;
  using Job = std::function<void(ir::Value marker, ir::Value tile)>;
  enum class Launch : std::uint8_t { tiles, pieces, totals };

  PieceWriter(SparseProductWriter& out, const Pieces& pieces, Launch launch);

  /// Every tile's owner calls it. The owner may be `count` items, of which this is one.
  void note_tile(ir::Value tile, const Span& entries, ir::Value item, ir::Term count);

  /// A helper starts with this. It returns how many markers the helper has.
  ir::Value list_markers();
  /// Runs the job if the helper's marker of that number is in a heavy tile. In the last launch, it
  /// must also be that tile's first.
  void with_marker(ir::Value number, const Job& job);
  /// Both of those, with the whole group on one marker at a time.
  void for_markers(const Job& job);

  Span entries_of(ir::Value tile) {
    return out_.entries_of(tile * pieces_.tile_rows, pieces_.tile_rows);
  }
  ir::Value is_heavy(const Span& tile) const { return ((tile.end - tile.begin - 1) >> shift_) > 1; }
  ir::Value first_marker(const Span& tile) const { return ((tile.begin - 1) >> shift_) + 1; }
  ir::Value last_marker(const Span& tile) const { return (tile.end - 1) >> shift_; }
  /// The marker whose piece holds the entry. The first piece also holds all before its marker.
  ir::Value marker_of(ir::Value entry, const Span& tile) const {
    return ir::maximum(ir::minimum(entry >> shift_, last_marker(tile)), first_marker(tile));
  }
  Span piece_at(ir::Value marker, const Span& tile);

  ir::Number sum_at(ir::Value at) const { return sums_->load(out_.in_scratch(at)); }
  void store_sum(ir::Value at, const ir::Number& sum) const {
    sums_->store(out_.in_scratch(at), sum);
  }

 private:
  SparseProductWriter& out_;
  const Pieces& pieces_;
  Launch launch_;
  ElementMemory tiles_;
  std::optional<ElementMemory> sums_;
  ir::Value shift_;
  ir::Value helpers_, listed_;  ///< set by `list_markers`
};

}  // namespace weft::detail
