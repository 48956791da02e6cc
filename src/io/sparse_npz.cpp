// Loads a sparse matrix from the entries that SciPy's `save_npz` writes.
#include <algorithm>

#include "frontend/jit/known.hpp"
#include "graph/term.hpp"
#include "io/transfer.hpp"
#include "support/text.hpp"
#include "weft/indexing.hpp"
#include "weft/io.hpp"
#include "weft/sparse.hpp"

namespace weft::detail {
namespace {

/// Gives the host a formula's indices one by one, through a bounded buffer.
class IndexStream {
 public:
  explicit IndexStream(const Formula& indices)
      : source_(indices), is_wide_(indices->type == Type::i64) {}

  std::int64_t next() { return is_wide_ ? next_as<std::int64_t>() : next_as<std::int32_t>(); }

 private:
  template <class Index>
  Index next_as() {
    if (rest_.empty()) rest_ = source_.next();
    const Index index = *reinterpret_cast<const Index*>(rest_.data());
    rest_ = rest_.subspan(sizeof(Index));
    return index;
  }

  SlabSource source_;
  bool is_wide_;
  std::span<const std::byte> rest_;
};

/// The row of each of the first `count` entries of a CSR matrix.
Formula rows_from_starts(const Tensor& starts, std::int64_t count) {
  return search(read(starts), iota(count), true) - Term(1);
}

class SparseLoader {
 public:
  SparseLoader(EntryReader& file, const std::string& prefix, Type type, Type index, Place place,
               Conversion conversion)
      : file_(file), prefix_(prefix), index_(index), place_(place) {
    if (!has("format"))
      refuse(text("it has no entry \"{}format\". {}", prefix, list_entries(file)));
    format_ = file.text(prefix + "format").value_or("");
    if (std::ranges::count(formats, format_) == 0) {
      refuse(text("its format is {}, and must be one of csr, csc, coo, bsr and dia.",
                  excerpt(format_)));
    }
    // It tells SciPy's sparse arrays from its matrices, which differ only in their operators.
    if (has("_is_array")) load("_is_array", 0, Type::b8, cpu(), Conversion::cast);
    read_shape();
    const int rank = format_ == "bsr" ? 3 : format_ == "dia" ? 2 : 1;
    data_ = load("data", rank, type, place, conversion);
  }

  SparseTensors matrix() const {
    if (format_ == "coo") return from_coo();
    if (format_ == "dia") return from_dia();
    return from_compressed();
  }

 private:
  static constexpr std::string_view formats[] = {"csr", "csc", "coo", "bsr", "dia"};

  /// The entries "indptr" and "indices", of which only the first `count` are in use.
  struct Pattern {
    Tensor starts, indices;
    std::int64_t count = 0;
    /// Whether each row's indices are sorted and unique.
    bool is_canonical = true;
  };

  [[noreturn]] void refuse(const std::string& cause) const {
    const std::string part =
        prefix_.empty() ? "" : text("\"{}\" in ", prefix_.substr(0, prefix_.size() - 1));
    throw IoError(text("cannot load {}\"{}\" as a sparse matrix: {}", part, file_.path(), cause));
  }

  bool has(const char* name) const { return std::ranges::count(file_.names(), prefix_ + name) > 0; }

  Tensor load(const char* name, int rank, Type type, Place place,
              Conversion conversion = Conversion::exact) const {
    Tensor loaded = file_.load(prefix_ + name, {type, dtype_of(type), place, conversion});
    if (loaded.layout.shape.rank() != rank) {
      refuse(text("\"{}\" has the shape {}, and must have rank {}.", name,
                  to_string(loaded.layout.shape), rank));
    }
    return loaded;
  }

  /// Loads an entry that must have this shape.
  Tensor load_indices(const char* name, const Shape& shape, Type type) const {
    Tensor loaded = load(name, shape.rank(), type, place_);
    if (loaded.layout.shape != shape) {
      refuse(text("\"{}\" has the shape {}, where \"shape\" and \"data\" call for {}.", name,
                  to_string(loaded.layout.shape), to_string(shape)));
    }
    return loaded;
  }

  void read_shape() {
    const Tensor extents = load("shape", 1, Type::i64, cpu());
    if (extents.layout.shape[0] != 2) {
      refuse(text("it is a sparse array of rank {}. Reshape it to two axes before saving it.",
                  extents.layout.shape[0]));
    }
    read_out(read(extents), shape_.data());
    const auto [least, greatest] = std::minmax(shape_[0], shape_[1]);
    if (least < 0 || greatest >= std::int64_t{1} << 50 ||
        (least > 0 && greatest > INT64_MAX / least)) {
      refuse(text("its shape is {}. The limits are 2^50 for an extent and 2^63 for their product.",
                  to_string(shape_)));
    }
    check_fits_index(greatest);
  }

  void check_fits_index(std::int64_t count) const {
    if (index_ == Type::i32 && count > INT32_MAX)
      refuse(text("{} is beyond 32-bit indices. Use Csr<T, std::int64_t>.", count));
  }

  std::int64_t next_index(IndexStream& indices, const char* name, std::int64_t extent) const {
    const std::int64_t index = indices.next();
    if (index >= 0 && index < extent) return index;
    refuse(text("\"{}\" holds {}, which is outside the shape {}.", name, index, to_string(shape_)));
  }

  Pattern load_pattern(std::int64_t height, std::int64_t width) const {
    const std::int64_t stored = data_.layout.shape[0];
    check_fits_index(stored);
    Pattern pattern{load_indices("indptr", {height + 1}, index_),
                    load_indices("indices", {stored}, index_)};
    IndexStream starts(read(pattern.starts)), indices(read(pattern.indices));
    for (std::int64_t row = 0; row <= height; ++row) {
      const std::int64_t end = starts.next();
      if (end < pattern.count || end > (row == 0 ? 0 : stored)) {
        refuse(text("\"indptr\" has {} at position {}. It must ascend from 0 to at most {}.", end,
                    row, stored));
      }
      for (std::int64_t previous = -1; pattern.count < end; ++pattern.count) {
        const std::int64_t index = next_index(indices, "indices", width);
        if (index <= std::exchange(previous, index)) pattern.is_canonical = false;
      }
    }
    return pattern;
  }

  /// CSR has blocks of one element, and CSC is the CSR of the transpose.
  SparseTensors from_compressed() const {
    const Shape& stored = data_.layout.shape;
    const Shape block = format_ == "bsr" ? Shape{stored[1], stored[2]} : Shape{1, 1};
    const std::int64_t area = count_of(block);
    if (area == 0 || shape_[0] % block[0] != 0 || shape_[1] % block[1] != 0)
      refuse(text("blocks of {} do not tile its shape {}.", to_string(block), to_string(shape_)));
    const bool is_csc = format_ == "csc";
    const Pattern pattern = is_csc ? load_pattern(shape_[1], shape_[0])
                                   : load_pattern(shape_[0] / block[0], shape_[1] / block[1]);
    const std::int64_t count = pattern.count;
    if (format_ == "csr" && pattern.is_canonical && count == stored[0])
      return {shape_, pattern.starts, pattern.indices, data_};

    const auto spread = [&](const Formula& of_blocks, int axis) {
      const Formula each = Term(laid_along(of_blocks, 0, 3)) * block[axis] +
                           laid_along(iota(block[axis]), axis + 1, 3);
      return flattened(broadcast(each, {count, block[0], block[1]}, "load_npz"));
    };
    Formula rows = spread(rows_from_starts(pattern.starts, count), 0);
    Formula columns = spread(part_along(read(pattern.indices), 0, 0, count), 1);
    if (is_csc) std::swap(rows, columns);
    return from_triplets(flattened(part_along(read(data_), 0, 0, count)), rows, columns);
  }

  SparseTensors from_coo() const {
    const std::int64_t count = data_.layout.shape[0];
    const Formula both = has("coords") ? read(load_indices("coords", {2, count}, index_)) : nullptr;
    const auto along = [&](int axis, const char* name) {
      Formula indices = both ? flattened(part_along(both, 0, axis, axis + 1))
                             : read(load_indices(name, {count}, index_));
      IndexStream stream(indices);
      for (std::int64_t i = 0; i < count; ++i)
        next_index(stream, both ? "coords" : name, shape_[axis]);
      return indices;
    };
    const Formula rows = along(0, "row");
    return from_triplets(read(data_), rows, along(1, "col"));
  }

  /// Element `j` of a diagonal lies in column `j`. Like SciPy, it stores no zeros.
  SparseTensors from_dia() const {
    const Formula offsets = read(load_indices("offsets", {data_.layout.shape[0]}, Type::i64));
    const Formula values =
        part_along(read(data_), 1, 0, std::min(data_.layout.shape[1], shape_[1]));
    const Formula columns = broadcast(iota(values->shape[1]), values->shape, "load_npz");
    const Term rows = Term(columns) - laid_along(offsets, 0, 2);
    const Formula kept = read(
        flat_positions(is_less(-1, rows) & is_less(rows, shape_[0]) & convert(values, Type::b8)));
    const auto pick = [&](const Formula& all) { return gather(flattened(all), kept, 0); };
    return from_triplets(pick(values), pick(rows), pick(columns));
  }

  SparseTensors from_triplets(const Formula& values, const Formula& rows,
                              const Formula& columns) const {
    return compressed_triplets(values, convert(rows, Type::i64), convert(columns, Type::i64),
                               shape_, index_);
  }

  EntryReader& file_;
  const std::string& prefix_;
  Type index_;
  Place place_;
  std::string format_;
  Shape shape_{0, 0};
  Tensor data_;
};

}  // namespace

SparseTensors load_sparse(EntryReader& file, const std::string& prefix, Type type, Type index,
                          Place place, Conversion conversion) {
  if (!is_tracing()) return SparseLoader(file, prefix, type, index, place, conversion).matrix();
  const SparseTensors a = [&] {
    const Untraced untraced;
    return load_sparse(file, prefix, type, index, cpu(), conversion);
  }();
  return {a.shape, traced_constant(a.starts, place), traced_constant(a.columns, place),
          traced_constant(a.values, place)};
}

SparseTensors load_sparse_npz(const std::string& path, Type type, Type index, Place place) {
  return load_sparse(*open_entries(path), "", type, index, place, Conversion::widen);
}

}  // namespace weft::detail
