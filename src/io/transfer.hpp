// Moves an array's elements to and from a file through bounded buffers, whatever the format.
#pragma once

#include <functional>

#include "support/for_parts.hpp"
#include "weft/detail/entries.hpp"

namespace weft::detail {

/// Brings a formula's elements to the host in row-major order, one slab at a time.
class WEFT_FOR_PARTS SlabSource {
 public:
  explicit SlabSource(const Formula& values);

  /// The dense elements of the next slab, valid until the next call; empty after the last slab.
  std::span<const std::byte> next();
  /// Where that slab lies in the whole.
  const IndexMap& slab() const;
};

/// An array as a file holds it.
struct StoredArray {
  /// For messages, such as `"u" in "run.npz"`.
  std::string label;
  /// It has no `shape`.
  Dtype dtype;
  Shape shape;
  bool fortran_order = false;
};

/// Fills the bytes with a slab's elements, as the file holds them. Slabs come in the file's order.
using ReadSlab = std::function<void(const IndexMap& slab, std::span<std::byte> bytes)>;

/// Makes the requested array. It swaps bytes, matches fields by name and converts numbers.
WEFT_FOR_PARTS Tensor load_slabs(const StoredArray& stored, const LoadRequest& request,
                                 const ReadSlab& read_slab);

/// Throws the IoError for an entry that is missing, with a list of those that the file has.
[[noreturn]] WEFT_FOR_PARTS void refuse_missing(const EntryReader& file, const std::string& name);
/// A sentence that lists the file's entries, to end a message with.
WEFT_FOR_PARTS std::string list_entries(const EntryReader& file);

/// As in `float32`, or `{x: float32, id: int64}`.
WEFT_FOR_PARTS std::string describe(const Dtype& dtype);

}  // namespace weft::detail
