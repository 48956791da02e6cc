// Each of eight subgroups multiplies 32 rows by 64 columns, from panels in local memory.
#include "ops/matmul/kernels/tensor_tile.hpp"

#include "codegen/tensor_cores.hpp"

namespace weft::detail {
namespace {

using ir::Value;

constexpr int halves_per_vector = 8;
constexpr int tensor_block = ir::FragmentLayout::rows;  ///< the side of what one load fetches
constexpr int tensor_step = TensorTile::side / 2;       ///< the depth of a panel

/// Vectors change places within a row, so that those of eight rows lie in different banks.
Value swizzled_place(Value row, Value column, int pitch) {
  return row * pitch + (column ^ ((row & 7) * halves_per_vector));
}

}  // namespace

bool TensorTile::suits(const TiledProduct& product, const Target& target) {
  return is_half(product.type()) && target.loads_fragments() &&
         gpu_tile_side(product.type(), product.rows.lines, product.columns.lines) == side &&
         product.depth() % halves_per_vector == 0 && product.rows.has_vectors(halves_per_vector) &&
         product.columns.has_vectors(halves_per_vector);
}

TensorTile::TensorTile(ProductWriter& out, const TiledProduct& product)
    : out_(out),
      product_(product),
      memory_(out.array("tile", product.type(), std::int64_t{side} * side)),
      depth_(out.number("depth", product.depth())) {}

// A panel has the same contiguous axis as its factor.
Value TensorTile::place_in_panel(const Factor& factor, Value line, Value k) const {
  const int first = &factor == &product_.rows ? 0 : side * tensor_step;
  return first + (factor.is_depth_contiguous ? swizzled_place(line, k, tensor_step)
                                             : swizzled_place(k, line, side));
}

void TensorTile::stage(const Factor& factor, Value first_line, Value start) {
  const bool along_depth = factor.is_depth_contiguous;
  const int per_row = (along_depth ? tensor_step : side) / halves_per_vector;
  const Value last = out_.number("last", factor.lines - (along_depth ? 1 : halves_per_vector));
  const Value item = out_.item_index(), fast = item % per_row * halves_per_vector;
  for (int done = 0; done < side * tensor_step / halves_per_vector; done += items) {
    const Value slow = item / per_row + done / per_row;
    const Value line = along_depth ? slow : fast, k = along_depth ? fast : slow;
    const Value to = place_in_panel(factor, line, k), depth = start + out_.as_index(k);
    const auto copy = [&] {
      out_.copy_factor(factor, ir::minimum(first_line + out_.as_index(line), last), depth, memory_,
                       to);
    };
    const auto clear = [&] {
      out_.store_vector(memory_, to,
                        std::vector(halves_per_vector, out_.constant(product_.type(), false)));
    };
    if (product_.depth() % tensor_block == 0) out_.when(depth < depth_, copy);
    else out_.when(depth < depth_, copy, clear);
  }
}

/// The words of a left fragment, which are also those of two right fragments, interleaved.
std::vector<Value> TensorTile::load_block(const Factor& factor, Value line, Value k) {
  const Value lane = out_.item_index() & 31, row = lane & 7;
  line = line + (lane & 8);
  k = k + (lane >> 4) * 8;
  const Value at = factor.is_depth_contiguous ? place_in_panel(factor, line + row, k)
                                              : place_in_panel(factor, line, k + row);
  return ir::load_fragments(memory_, at, !factor.is_depth_contiguous);
}

void TensorTile::multiply(Value top, Value left) {
  constexpr int down = 2, across = 8;  // a subgroup's fragments of sums
  const ir::FragmentLayout layout{32};
  const Value subgroup = out_.item_index() / layout.lanes, lane = out_.item_index() % layout.lanes;
  const Value first_row = subgroup / 2 * (down * tensor_block),
              first_column = subgroup % 2 * (across * layout.columns());
  std::array<std::array<Value, ir::FragmentLayout::sum_elements>, std::size_t{down} * across> sums;
  for (auto& fragment : sums) {
    for (Value& sum : fragment) sum = out_.variable("sum", out_.constant(Type::f32, 0));
  }

  const auto add_block = [&](Value k) {
    std::array<std::vector<Value>, down> lefts;
    for (int i = 0; i < down; ++i)
      lefts[i] = load_block(product_.rows, first_row + i * tensor_block, k);
    for (int j = 0; j < across; j += 2) {
      const std::vector<Value> words =
          load_block(product_.columns, first_column + j * layout.columns(), k);
      for (int n = 0; n < 2 * down; ++n) {
        const auto& fragment = sums[n / 2 * across + j + n % 2];
        std::vector<Value> values;
        for (const Value& sum : fragment) values.push_back(out_.read(sum));
        values = ir::multiply_fragments(product_.type(), lefts[n / 2],
                                        std::array{words[n % 2], words[n % 2 + 2]}, values);
        for (std::size_t e = 0; e < values.size(); ++e) out_.assign(fragment[e], values[e]);
      }
    }
  };
  out_.loop(0, depth_, tensor_step, [&](Value start) {
    stage(product_.rows, top, start);
    stage(product_.columns, left, start);
    out_.barrier();
    out_.loop(0, out_.convert(ir::minimum(depth_ - start, tensor_step), Type::i32), tensor_block,
              add_block);
    out_.barrier();
  });

  for (int n = 0; n < down * across; ++n) {
    for (const int e : {0, 2}) {
      const auto rounded = [&](int i) {
        return out_.convert(out_.read(sums[n][i]), product_.type());
      };
      const ir::MatrixIndex<Value> at = layout.sum(lane, e);
      out_.store_vector(
          memory_,
          swizzled_place(first_row + n / across * tensor_block + at.row,
                         first_column + n % across * layout.columns() + at.column, side),
          std::array{rounded(e), rounded(e + 1)});
    }
  }
  out_.barrier();
}

SideWriter::Numbers TensorTile::read(Value row, Value column, int width) {
  const std::vector<Value> values =
      out_.load_vector(memory_, swizzled_place(row, column, side), width);
  return {values.begin(), values.end()};
}

}  // namespace weft::detail
