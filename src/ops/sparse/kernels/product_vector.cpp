// A CSR matrix times a vector, on a GPU. A group takes a tile of neighbouring rows, or a piece of
// one. All its items put a chunk of terms in local memory, so that reads coalesce whatever the
// rows' lengths. Then a few items sum each row.
#include <algorithm>

#include "ops/sparse/kernels/pieces.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// The terms that an item loads at once. More hide latency, and take local memory.
int loads_for(Type type) { return size_of(type) > 8 ? 4 : 8; }

class VectorProduct : public SparseProductWriter {
 public:
  VectorProduct(const char* name, const SparseProductTask& given, int row_items,
                const SliceBuffers* slices)
      : SparseProductWriter(name, given),
        row_items_(row_items),
        tile_rows_(group_items / row_items),
        slices_(slices),
        terms_(*this, "terms", task.type, chunk_),
        segments_(*this, "segments", task.type, chunk_ / segment),
        flags_(array("has_long_row", Type::i32, group_items / segment)) {
    if (slices == nullptr) return;
    offsets_ = bound("offsets", Type::i32, ir::Passing::read_pointer, slices->offsets.slot,
                     slices->offsets.offset);
    energies_.emplace(*this, "energies", slices->energies, ir::Passing::write_pointer);
  }

  /// `pieces` is null if no tile can be heavy.
  void sum_tile(PieceWriter* pieces) {
    const Span whole = entries_of(group * tile_rows_, tile_rows_);
    // These loads come before any that is waited for, so that they overlap.
    const std::vector<Value> record = slices_ ? load_record() : std::vector<Value>();
    const std::optional<Span> own =
        slices_ ? std::nullopt : std::optional(entries_of(row_in(group)));
    if (pieces) pieces->note_tile(group, whole, item_, group_items);
    const auto by_entries = [&] {
      const Span row = own ? *own : entries_of(row_in(group));
      const auto write = [&] { finish(group, sum_entries(whole, row)); };
      if (pieces) when(!pieces->is_heavy(whole), write);
      else write();
    };
    const auto by_diagonals = [&] { finish(group, sum_diagonals(record)); };
    if (slices_) when(record[0] >= 0, by_diagonals, by_entries);
    else by_entries();
  }

  void sum_pieces(PieceWriter& pieces) {
    pieces.for_markers([&](Value marker, Value tile) {
      const Span whole = pieces.entries_of(tile), row = entries_of(row_in(tile));
      const Span piece = pieces.piece_at(marker, whole);
      const Number sum = sum_entries(
          piece, {ir::maximum(row.begin, piece.begin), ir::minimum(row.end, piece.end)});
      const Span slots = slots_of(row, whole, pieces);
      const Value slot = slot_of(marker, item_ / row_items_, whole, pieces);
      when(is_leader() & (slots.begin <= slot) & (slot < slots.end),
           [&] { pieces.store_sum(slot, sum); });
    });
  }

  void add_pieces(PieceWriter& pieces) {
    pieces.for_markers([&](Value first, Value tile) {
      const Span whole = pieces.entries_of(tile);
      const Span all{slot_of(first, index(0), whole, pieces),
                     slot_of(pieces.last_marker(whole), index(tile_rows_), whole, pieces)};
      finish(tile, sum_rows(all, slots_of(entries_of(row_in(tile)), whole, pieces),
                            [&](Value slot) { return pieces.sum_at(slot); }));
    });
  }

 private:
  /// Where a row is long, the group first sums each run of this many terms.
  static constexpr int segment = 32;

  Value row_in(Value tile) const { return tile * tile_rows_ + item_ / row_items_; }
  Value is_leader() const { return ir::equal(item_ % row_items_, 0); }

  /// Where a piece's sum for a row of its tile goes. A row has a slot for each piece from that of
  /// its start to that of its end, so a tile's slots are a sparse matrix's entries in their turn.
  Value slot_of(Value marker, Value row, const Span& tile, const PieceWriter& pieces) const {
    return pieces.first_marker(tile) * tile_rows_ + marker + row;
  }
  Span slots_of(const Span& row, const Span& tile, const PieceWriter& pieces) const {
    const auto slot_at = [&](Value entry) {
      return slot_of(pieces.marker_of(entry, tile), item_ / row_items_, tile, pieces);
    };
    return {slot_at(row.begin), slot_at(row.end) + 1};
  }

  Number sum_entries(const Span& all, const Span& row) {
    return sum_rows(all, row, [&](Value entry) { return term(entry, index(0)); });
  }

  /// The group reads `all` the terms, and this item gets the sum of those in its `row`.
  Number sum_rows(const Span& all, const Span& row, const std::function<Number(Value)>& term_at) {
    const int max_short = segment * row_items_;
    const bool uses_segments = chunk_ > 4 * max_short && task.max_length > max_short;
    const ir::NumberStore total("total", ir::zero_of(*this, task.wide));
    loop(all.begin, all.end, chunk_, [&](Value base) {
      std::vector<Number> loaded(loads_);
      for (int i = 0; i < loads_; ++i)
        loaded[i] = term_at(ir::minimum(base + item_ + i * group_items, all.end - 1));
      for (int i = 0; i < loads_; ++i) terms_.store(item_ + i * group_items, loaded[i]);
      const Value begin = ir::minimum(ir::maximum(row.begin - base, 0), chunk_);
      const Span own{begin, ir::maximum(ir::minimum(row.end - base, chunk_), begin)};
      if (uses_segments) {
        const Value votes = ballot(own.end - own.begin > max_short);
        when(ir::equal(item_ % segment, 0),
             [&] { store(flags_, item_ / segment, convert(votes > 0, Type::i32)); });
      }
      barrier();
      const ir::NumberStore part("part", ir::zero_of(*this, task.type));
      const auto in_turn = [&] { add_up(terms_, own, part); };
      if (uses_segments)
        when(
            has_long_row(), [&] { by_segments(own, part); }, in_turn);
      else in_turn();
      total.assign(plus(total.read(), widened(part.read())));
      barrier();
    });
    return sum_among(narrowed(total.read()), row_items_);
  }

  Value has_long_row() {
    Value any = constant(Type::i32, 0);
    for (int i = 0; i < group_items / segment; i += 4)
      for (const Value flag : load_vector(flags_, index(i), 4)) any = any | flag;
    return any > 0;
  }

  void add_up(const ir::NumberStore& from, const Span& span, const ir::NumberStore& part) {
    loop(span.begin + item_ % row_items_, span.end, row_items_,
         [&](Value at) { part.assign(plus(part.read(), from.load(at))); });
  }

  void by_segments(const Span& own, const ir::NumberStore& part) {
    when(item_ < chunk_ / segment, [&] {
      const ir::NumberStore sum("sum", ir::zero_of(*this, task.type));
      // Each item starts in another bank of local memory.
      loop(item_, item_ + segment, 1, [&](Value i) {
        sum.assign(plus(sum.read(), terms_.load(item_ * segment + (i & (segment - 1)))));
      });
      segments_.store(item_, sum.read());
    });
    barrier();
    const Value begin = ir::minimum((own.begin + (segment - 1)) & -segment, own.end);
    const Value end = ir::maximum(own.end & -segment, begin);
    add_up(terms_, {own.begin, begin}, part);
    add_up(segments_, {begin / segment, end / segment}, part);
    add_up(terms_, {end, own.end}, part);
  }

  Value record_start() const {
    return row_in(group) / SliceFormat::slice_rows * format_.record_length();
  }

  /// The number of diagonals in this item's slice, and the offsets of the usual ones.
  std::vector<Value> load_record() {
    std::vector<Value> words;
    for (int i = 0; i <= format_.usual; i += 4) {
      for (const Value word : load_vector(offsets_, record_start() + i, 4))
        words.push_back(as_index(word));
    }
    return words;
  }

  Number sum_diagonals(const std::vector<Value>& record) {
    const ElementMemory diagonals(*this, "diagonals", slices_->diagonals);
    const auto term_at = [&](Value diagonal, Value offset) {
      const Value column = ir::minimum(ir::maximum(row_in(group) + offset, 0), rows - 1);
      const Value at = (group * format_.capacity + diagonal) * group_items + item_;
      return times(diagonals.load(at), dense_at(column));
    };
    Number sum = term_at(index(0), record[1]);
    for (int i = 1; i < format_.usual; ++i) sum = plus(sum, term_at(index(i), record[i + 1]));
    const ir::NumberStore total("total", sum);
    loop(format_.usual, record[0], 1, [&](Value i) {
      const Value offset = as_index(load(offsets_, record_start() + i + 1));
      total.assign(plus(total.read(), term_at(i, offset)));
    });
    return total.read();
  }

  void finish(Value tile, const Number& sum) {
    const Value row = row_in(tile);
    if (!energies_) {
      when((row < rows) & is_leader(), [&] { store_result(row, sum); });
      return;
    }
    const Number x = widened(dense_at(ir::minimum(row, rows - 1))), y = widened(sum);
    when(row < rows, [&] { store_result(row, sum); });
    const Value product = times(ir::apply(Op::conj, std::array{x}), y).real;
    const Number energy = sum_among(ir::select(row < rows, product, 0), SliceFormat::slice_rows);
    when(ir::equal(item_ % SliceFormat::slice_rows, 0),
         [&] { energies_->store(row / SliceFormat::slice_rows, energy); });
  }

  int loads_ = loads_for(task.type), chunk_ = loads_ * group_items;
  int row_items_, tile_rows_;
  const SliceBuffers* slices_;
  Value item_ = as_index(item_index());
  ir::NumberStore terms_, segments_;
  Value flags_;  ///< in local memory, for each 32 items
  // These serve a sliced matrix, for which a row has one item.
  SliceFormat format_{task.height, slices_ ? task.entries : 0};
  Value offsets_;
  std::optional<ElementMemory> energies_;
};

/// A tile of `max_light` entries is not heavy.
std::optional<Pieces> pieces_for_vector(const SparseProductTask& task, int tile_rows,
                                        std::int64_t max_light, Plan& plan) {
  // Shorter pieces balance better, but leave more to add up. A small matrix would lose more by the
  // further launches than it could gain.
  constexpr std::int64_t min_spacing = 4096, pieces_per_group = 16;
  const std::int64_t min_entries = std::int64_t{128} * task.target.parallel_groups;
  const std::int64_t wanted =
      divide_up(pieces_per_group * task.target.parallel_groups, task.replicas);
  const std::int64_t spacing = std::max({min_spacing, max_light / 2, task.entries / wanted});
  if (task.entries < min_entries ||
      std::min(task.entries, task.max_length * tile_rows) <= 2 * spacing)
    return std::nullopt;
  return Pieces(task, tile_rows, spacing, tile_rows + 1, plan);
}

}  // namespace

void schedule_product_with_vector(const SparseProductTask& task, const SliceBuffers* slices,
                                  Plan& plan) {
  // A row's items combine their sums by shuffles, so they must fit the narrowest subgroup.
  constexpr int max_row_items = 32;
  const std::int64_t wanted = slices ? 1 : divide_up(task.mean_length, loads_for(task.type));
  const int row_items = power_below(2 * wanted - 1, max_row_items);
  const std::int64_t tiles = divide_up(task.height, group_items / row_items);
  const int max_sliced = slices ? SliceFormat(task.height, task.entries).capacity * group_items : 0;
  const std::optional<Pieces> pieces =
      pieces_for_vector(task, group_items / row_items, max_sliced, plan);

  VectorProduct owner("matmul", task, row_items, slices);
  // Each group waits for three loads in turn, so more groups gain more than more registers do: 11%
  // for floats on an H200. Wider elements or indices would spill.
  if (slices == nullptr && task.is_narrow && size_of(task.type) == 4) owner.set_resident_groups(8);
  std::optional<PieceWriter> noting;
  if (pieces) noting.emplace(owner, *pieces, PieceWriter::Launch::tiles);
  owner.sum_tile(noting ? &*noting : nullptr);
  owner.launch(tiles, plan);
  if (!pieces) return;

  VectorProduct helper("pieces", task, row_items, nullptr);
  PieceWriter summing(helper, *pieces, PieceWriter::Launch::pieces);
  helper.sum_pieces(summing);
  helper.launch(pieces->helpers, plan);

  VectorProduct last("add_pieces", task, row_items, slices);
  PieceWriter adding(last, *pieces, PieceWriter::Launch::totals);
  last.add_pieces(adding);
  last.launch(pieces->helpers, plan);
}

}  // namespace weft::detail
