// Notes the heavy tiles of a sparse matrix, and deals their pieces to helper groups.
#include "ops/sparse/kernels/pieces.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {

Pieces::Pieces(const SparseProductTask& task, int rows_in_tile, std::int64_t min_spacing,
               std::int64_t sums_per_marker, Plan& plan)
    : tile_rows(rows_in_tile),
      spacing(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(min_spacing))),
      markers(divide_up(task.entries, spacing)),
      helpers(std::clamp(divide_up(task.target.parallel_groups, task.replicas),
                         divide_up(markers, group_items), markers)),
      tiles(task.scratch(plan, index_type_for(task.is_narrow, task.target), markers)),
      sums(task.scratch(plan, task.type, markers * sums_per_marker)) {}

PieceWriter::PieceWriter(SparseProductWriter& out, const Pieces& pieces, Launch launch)
    : out_(out),
      pieces_(pieces),
      launch_(launch),
      tiles_(out, "tiles", pieces.tiles,
             launch == Launch::tiles ? ir::Passing::write_pointer : ir::Passing::read_pointer),
      shift_(out.number("shift", std::countr_zero<std::uint64_t>(pieces.spacing))) {
  if (launch == Launch::pieces) sums_.emplace(out, "sums", pieces.sums, ir::Passing::write_pointer);
  if (launch == Launch::totals) sums_.emplace(out, "sums", pieces.sums);
}

void PieceWriter::note_tile(ir::Value tile, const Span& entries, ir::Value item, ir::Term count) {
  out_.loop(first_marker(entries) + item, last_marker(entries) + 1, count, [&](ir::Value marker) {
    tiles_.store(out_.in_scratch(marker), ir::select(is_heavy(entries), tile, -1));
  });
}

// Markers are dealt in turn, so that the pieces of one tile go to different groups.
ir::Value PieceWriter::list_markers() {
  helpers_ = out_.number("helpers", pieces_.helpers);
  listed_ = out_.array("listed", out_.index_type(), group_items);
  const ir::Value item = out_.as_index(out_.item_index()), marker = out_.group + item * helpers_;
  out_.store(listed_, item, out_.index(-1));
  out_.when(marker < out_.number("markers", pieces_.markers), [&] {
    const ir::Value tile = tiles_.load(out_.in_scratch(marker)).real;
    const auto list = [&] { out_.store(listed_, item, tile); };
    if (launch_ == Launch::pieces) list();
    else
      out_.when(tile >= 0,
                [&] { out_.when(ir::equal(first_marker(entries_of(tile)), marker), list); });
  });
  out_.barrier();
  return out_.number("per_helper", divide_up(pieces_.markers, pieces_.helpers));
}

void PieceWriter::with_marker(ir::Value number, const Job& job) {
  const ir::Value tile = out_.load(listed_, number);
  out_.when(tile >= 0, [&] { job(out_.group + number * helpers_, tile); });
}

void PieceWriter::for_markers(const Job& job) {
  out_.loop(0, list_markers(), 1, [&](ir::Value number) { with_marker(number, job); });
}

PieceWriter::Span PieceWriter::piece_at(ir::Value marker, const Span& tile) {
  const ir::Value spacing = out_.number("spacing", pieces_.spacing), at = marker * spacing;
  return {ir::select(at - tile.begin < spacing, tile.begin, at),
          at + ir::minimum(tile.end - at, spacing)};
}

}  // namespace weft::detail
