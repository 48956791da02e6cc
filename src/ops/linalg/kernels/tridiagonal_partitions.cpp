// Shares each tridiagonal system among the items of a GPU, so that it is read once.
//
// Each item holds a chunk of rows in registers, and eliminates all their unknowns but the first and
// the last. The two rows that remain of each chunk form a shorter tridiagonal system, which a group
// solves by cyclic reduction. If a system is too long for one group, the shorter one goes to
// memory, and is solved in the same way. See E. László, M. Giles and J. Appleyard, "Manycore
// Algorithms for Batch Scalar and Block Tridiagonal Solvers" (2016).
//
// Nothing pivots, so each step checks that it is stable. If it is not, the right-hand side becomes
// NaN, which reaches every unknown of the system.
#include <bit>
#include <cmath>

#include "ops/linalg/equilibration.hpp"
#include "ops/linalg/kernels/tridiagonal.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

/// A step is stable if it changes a diagonal element by at most this multiple of that element. The
/// multiple is below 1 if the matrix is definite, or is diagonally dominant by rows or by columns.
constexpr double max_diagonal_growth = 4;
/// An unknown is found from two others, whose rounding errors it multiplies by their coefficients.
/// So those must sum to at most this. The sum is below 1 if the matrix is dominant by rows.
constexpr double max_coupling = 16;

/// `before * x[p] + x[i] + after * x[q] = side`, for some `p < i < q`.
struct UnitRow {
  Number before, after, side;
  /// An estimate of the relative error of the pivot that it was divided by, in epsilons.
  Value error;
};

struct PartitionShape {
  int chunk_rows, group_size;
  std::int64_t chunks;         ///< of each system
  std::int64_t group_systems;  ///< 0 if a system does not fit one group
};

PartitionShape partition_shape(const TridiagonalSystems& systems) {
  // A longer chunk leaves less to cyclic reduction, and lets a group hold a longer system. It also
  // takes more registers, so that fewer items run at once. These were the fastest on an H100.
  const int size = size_of(systems.type());
  const int min_rows = 4, usual_rows = size < 16 ? 8 : 4, max_rows = 2 * usual_rows;
  constexpr int max_items = 256;
  const std::int64_t rows = systems.rows.extent;
  const auto shape_for = [&](int chunk_rows, int items) {
    const std::int64_t chunks = divide_up(rows, chunk_rows);
    return PartitionShape{chunk_rows, items, chunks, std::min(items / chunks, systems.count)};
  };
  if (systems.has_adjacent_rows()) {
    for (const int chunk_rows : {rows <= min_rows ? min_rows : usual_rows, max_rows}) {
      for (const int items : {max_items / 2, max_items})
        if (rows <= std::int64_t{chunk_rows} * items) return shape_for(chunk_rows, items);
    }
  } else {
    // A group reads whole sectors of 32 bytes only if it takes enough neighbouring systems.
    for (const int run_bytes : {64, 32}) {
      const std::int64_t run = std::min<std::int64_t>(run_bytes / size, systems.count);
      const std::int64_t chunk_rows = round_up(divide_up(rows, max_items / run), 2);
      if (chunk_rows > max_rows) continue;
      PartitionShape shape = shape_for(std::max(static_cast<int>(chunk_rows), min_rows), max_items);
      if (shape.group_systems < systems.count) shape.group_systems -= shape.group_systems % run;
      return shape;
    }
  }
  return {max_rows, max_items / 2, divide_up(rows, max_rows), 0};
}

class PartitionedElimination {
 public:
  /// Systems that `are_reduced` came from `write_reduction`. Their diagonals are 1, and the array
  /// of diagonals holds each row's error.
  PartitionedElimination(const char* name, const TridiagonalSystems& systems,
                         const PartitionShape& shape, bool are_reduced, const Target& target)
      : systems_(systems),
        shape_(shape),
        are_reduced_(are_reduced),
        type_(systems.type()),
        out_(name, shape.group_size, systems, target) {}

  /// The whole solve, for systems that fit a group.
  void write_solve(Plan& plan) {
    const Value item = out_.as_index(out_.item_index());
    const Divisor group_systems = out_.divisor("group_systems", shape_.group_systems);
    const Value own_system = take_chunk(item, group_systems);
    const Value first_system = out_.as_index(out_.group_index()) * group_systems.value;
    const Value has_chunk = item < chunks_ * group_systems.value;
    load_chunk(first_system + own_system);
    eliminate_interior();

    const LocalRows local(out_, type_, 2 * shape_.group_size);
    const Value first = 2 * chunk_ * group_systems.value + own_system;
    const Value last = first + group_systems.value;
    out_.when(has_chunk, [&] {
      local.store(first, rows_.front());
      local.store(last, rows_.back());
    });
    reduce_cyclically(local, group_systems);
    out_.when(has_chunk & (first_system + own_system < out_.count()),
              [&] { store_chunk(local.side.load(first), local.side.load(last)); });
    finish(divide_up(systems_.count, shape_.group_systems), plan);
  }

  /// Writes the first and the last row of each chunk to `reduced`, which has the systems' parts.
  void write_reduction(const std::vector<BufferRef>& reduced, Plan& plan) {
    std::vector<ElementMemory> parts;
    parts.reserve(Part::solution);
    for (int part = 0; part < Part::solution; ++part)
      parts.emplace_back(out_, "reduced", reduced[part], ir::Passing::write_pointer);
    const auto put = [&](Value at, const UnitRow& row) {
      parts[Part::lower].store(at, row.before);
      parts[Part::diagonal].store(at, ir::convert(row.error, type_));
      parts[Part::upper].store(at, row.after);
      parts[Part::side].store(at, row.side);
    };
    for_each_chunk(plan, [&](Value first, Value last) {
      put(first, rows_.front());
      put(last, rows_.back());
    });
  }

  /// Finds the interior of each chunk from the solution of the reduced systems.
  void write_substitution(const BufferRef& solution, Plan& plan) {
    const ElementMemory ends(out_, "ends", solution);
    for_each_chunk(
        plan, [&](Value first, Value last) { store_chunk(ends.load(first), ends.load(last)); });
  }

 private:
  using Part = TridiagonalSystems::Part;

  struct LocalRows {
    LocalRows(ir::Builder& out, Type type, int count)
        : before(out, "before", type, count),
          after(out, "after", type, count),
          side(out, "side", type, count),
          error(out, "error", real_type(type), count) {}

    UnitRow load(Value at) const {
      return {before.load(at), after.load(at), side.load(at), error.load(at).real};
    }
    void store(Value at, const UnitRow& row) const {
      before.store(at, row.before);
      after.store(at, row.after);
      side.store(at, row.side);
      error.store(at, row.error);
    }

    ir::NumberStore before, after, side, error;
  };

  /// Gives neighbouring tasks neighbouring memory. It sets the chunk, and returns the system.
  Value take_chunk(Value task, const Divisor& system_count) {
    const Divisor chunks = out_.divisor("chunks", shape_.chunks);
    chunks_ = chunks.value;
    const bool by_rows = systems_.has_adjacent_rows();
    const Divisor& inner = by_rows ? chunks : system_count;
    const Value slow = inner.divide(task), fast = task - slow * inner.value;
    chunk_ = by_rows ? fast : ir::minimum(slow, chunks_ - 1);
    return by_rows ? slow : fast;
  }

  /// One item for each chunk. The body gets the offsets of its two rows in the reduced systems.
  template <class Body>
  void for_each_chunk(Plan& plan, const Body& body) {
    const Value task =
        out_.as_index(out_.group_index()) * shape_.group_size + out_.as_index(out_.item_index());
    const Value system = take_chunk(task, out_.divisor("systems", systems_.count));
    load_chunk(system);
    out_.when(task < chunks_ * out_.count(), [&] {
      eliminate_interior();
      if (systems_.has_adjacent_rows()) return body(2 * task, 2 * task + 1);
      const Value first = 2 * chunk_ * out_.count() + system;
      body(first, first + out_.count());
    });
    finish(divide_up(shape_.chunks * systems_.count, shape_.group_size), plan);
  }

  void finish(std::int64_t groups, Plan& plan) {
    out_.add_launch(groups);
    out_.add_to(plan);
  }

  /// Rows beyond the system are those of the identity.
  void load_chunk(Value system) {
    const int length = shape_.chunk_rows;
    system_ = out_.offsets_of(ir::minimum(system, out_.count() - 1));
    const Value first = chunk_ * length;
    for (const Part part : {Part::lower, Part::diagonal, Part::upper, Part::side})
      given_[part] = out_.get_run(part, system_, first, length);
    // Without this, NVIDIA's compiler issues each row's loads only after the previous division.
    out_.subgroup_barrier();
    const auto keep = [&](Value condition, Part part, int i) {
      given_[part][i] =
          ir::choose(condition, given_[part][i], out_.element(part == Part::diagonal));
    };
    keep(chunk_ > 0, Part::lower, 0);
    const bool is_whole = systems_.rows.extent % length == 0;
    for (int i = is_whole ? length - 1 : 0; i < length; ++i) {
      keep(first + (i + 1) < out_.rows(), Part::upper, i);
      if (is_whole || i == 0) continue;
      for (const Part part : {Part::lower, Part::diagonal, Part::side})
        keep(first + i < out_.rows(), part, i);
    }
  }

  void require(Value condition) { is_stable_ = is_stable_ & condition; }
  UnitRow bounded(const UnitRow& row) {
    require(pivot_size(row.before) + pivot_size(row.after) <= max_coupling);
    return row;
  }
  Number negated(const Number& x) { return ir::apply(Op::negative, std::array{x}); }

  Number reciprocal(const Number& pivot) {
    if (!pivot.is_pair()) return 1 / pivot.real;
    const Value norm = pivot.real * pivot.real + pivot.imaginary * pivot.imaginary;
    const double limit = std::ldexp(1.0, exponent_range(type_).highest - reciprocal_bits);
    require((norm > 1 / limit) & (norm < limit));
    const Value scale = 1 / norm;
    return {pivot.real * scale, -pivot.imaginary * scale};
  }

  /// Divides a row by `diagonal - change`. Its error is absolute so far, and `change_size` bounds
  /// the terms of the change.
  UnitRow divided(const UnitRow& row, const Number& diagonal, const Number& change,
                  Value change_size) {
    const Number scale = reciprocal(minus(diagonal, change));
    const Value error = row.error * pivot_size(scale);
    // A pivot that has lost three quarters of its digits might be 0 in the order of LAPACK.
    const double max_error = std::ldexp(1.0, exponent_range(type_).digits * 3 / 4);
    require((change_size <= max_diagonal_growth * pivot_size(diagonal)) & (error <= max_error));
    return bounded(
        {times(row.before, scale), times(row.after, scale), times(row.side, scale), error});
  }

  /// Afterwards each interior row has the chunk's first and last unknown beside its own. The first
  /// row has the last unknowns of this chunk and the previous one, and the last row the first
  /// unknowns of this chunk and the next.
  void eliminate_interior() {
    const int length = shape_.chunk_rows;
    const Number zero = out_.element(0);
    is_stable_ = out_.constant(Type::b8, true);
    const auto diagonal = [&](int i) {
      return are_reduced_ ? out_.element(1) : given_[Part::diagonal][i];
    };
    const auto given = [&](int i) {
      return UnitRow{given_[Part::lower][i], given_[Part::upper][i], given_[Part::side][i],
                     pivot_size(given_[Part::diagonal][i])};
    };
    // Subtracts `coefficient` times a neighbour whose term `shared` is in row `i`'s own unknown.
    const auto without = [&](int i, UnitRow row, const Number& coefficient, const UnitRow& other,
                             const Number& shared) {
      const Number change = times(coefficient, shared);
      row.side = minus_product(row.side, coefficient, other.side);
      row.error = ir::call(Op::fma, {pivot_size(change), other.error, row.error});
      return divided(row, diagonal(i), change, pivot_size(change));
    };

    rows_.resize(length);
    rows_[1] = divided(given(1), diagonal(1), zero, zero.real);
    for (int i = 2; i < length; ++i) {
      UnitRow row = given(i);
      const Number lower = row.before;
      row.before = negated(times(lower, rows_[i - 1].before));
      rows_[i] = without(i, row, lower, rows_[i - 1], rows_[i - 1].after);
    }
    for (int i = length - 3; i > 0; --i) {
      const UnitRow &row = rows_[i], &next = rows_[i + 1];
      rows_[i] = bounded({minus_product(row.before, row.after, next.before),
                          negated(times(row.after, next.after)),
                          minus_product(row.side, row.after, next.side),
                          ir::call(Op::fmax, {row.error, next.error})});
    }
    UnitRow first = given(0);
    const Number upper = first.after;
    first.after = negated(times(upper, rows_[1].after));
    rows_[0] = without(0, first, upper, rows_[1], rows_[1].before);
    rows_[0].side = ir::choose(is_stable_, rows_[0].side, out_.element(NAN));
  }

  /// Solves the group's systems, whose rows are interleaved, and leaves each unknown as its side.
  void reduce_cyclically(const LocalRows& local, const Divisor& group_systems) {
    const Value item = out_.as_index(out_.item_index()), width = group_systems.value;
    const Value rank = group_systems.divide(item), system = item - rank * width;
    const Value end = 2 * chunks_ * width;
    const Value levels = out_.number("levels", std::bit_width(2ULL * shape_.chunks) - 1);
    const Number zero = out_.element(0);

    out_.loop(0, levels, 1, [&](Value level) {
      out_.barrier();
      const Value gap = width << level, at = (2 * rank + 2) * gap - width + system;
      out_.when(at < end, [&] {
        // A last row has no term after its own, so any row can stand in for its neighbour.
        const UnitRow row = local.load(at), above = local.load(at - gap),
                      below = local.load(ir::select(at + gap < end, at + gap, at - gap));
        const Number from_above = times(row.before, above.after),
                     from_below = times(row.after, below.before);
        const Value above_size = pivot_size(from_above), below_size = pivot_size(from_below);
        is_stable_ = out_.constant(Type::b8, true);
        UnitRow next = divided(
            {negated(times(row.before, above.before)), negated(times(row.after, below.after)),
             minus_product(minus_product(row.side, row.before, above.side), row.after, below.side),
             row.error + above_size * above.error + below_size * below.error},
            out_.element(1), plus(from_above, from_below), above_size + below_size);
        next.side = ir::choose(is_stable_, next.side, out_.element(NAN));
        local.store(at, next);
      });
    });
    out_.loop(0, levels, 1, [&](Value step) {
      out_.barrier();
      const Value gap = width << (levels - 1 - step), at = (2 * rank + 1) * gap - width + system;
      out_.when(at < end, [&] {
        const auto known = [&](Value exists, Value place) {
          return ir::choose(exists, local.side.load(ir::select(exists, place, at)), zero);
        };
        const Number partial =
            minus_product(local.side.load(at), local.before.load(at), known(rank > 0, at - gap));
        local.side.store(
            at, minus_product(partial, local.after.load(at), known(at + gap < end, at + gap)));
      });
    });
    out_.barrier();
  }

  void store_chunk(const Number& first, const Number& last) {
    TridiagonalWriter::Numbers found{first};
    for (int i = 1; i + 1 < shape_.chunk_rows; ++i)
      found.push_back(minus_product(minus_product(rows_[i].side, rows_[i].before, first),
                                    rows_[i].after, last));
    found.push_back(last);
    out_.put_run(system_, chunk_ * shape_.chunk_rows, found);
  }

  TridiagonalSystems systems_;
  PartitionShape shape_;
  bool are_reduced_;
  Type type_;
  TridiagonalWriter out_;

  Value chunks_, chunk_;
  TridiagonalWriter::Offsets system_;
  std::array<TridiagonalWriter::Numbers, Part::solution> given_;
  std::vector<UnitRow> rows_;
  Value is_stable_;
};

void schedule_partition_level(const TridiagonalSystems& systems, bool are_reduced,
                              const Target& target, Plan& plan) {
  const PartitionShape shape = partition_shape(systems);
  const auto kernel = [&](const char* name) {
    return PartitionedElimination(name, systems, shape, are_reduced, target);
  };
  if (shape.group_systems > 0) return kernel("solve_tridiagonal").write_solve(plan);

  const int axis = systems.has_adjacent_rows() ? 1 : 0;
  Shape extents = filled_shape(2, systems.count);
  extents[axis] = 2 * shape.chunks;
  const Layout layout = dense_layout(systems.type(), extents);
  std::vector<BufferRef> reduced;
  while (reduced.size() < systems.buffers.size())
    reduced.push_back({plan.add_temporary(byte_count(layout)), layout});
  kernel("solve_tridiagonal_reduce").write_reduction(reduced, plan);
  schedule_partition_level({reduced, axis}, true, target, plan);
  kernel("solve_tridiagonal_substitute").write_substitution(reduced.back(), plan);
}

}  // namespace

void schedule_partitioned_elimination(const TridiagonalSystems& systems, const Target& target,
                                      Plan& plan) {
  schedule_partition_level(systems, false, target, plan);
}

}  // namespace weft::detail
