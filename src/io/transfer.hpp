// Moves an array's elements to and from a file through bounded buffers, whatever the format.
#pragma once

#include <functional>

#include "support/for_parts.hpp"
#include "weft/detail/entries.hpp"

namespace weft::detail {

/// A load holds up to two buffers of this size on the host and one on the device. That is small
/// beside a large array, and the fixed cost of a slab is still negligible.
inline constexpr std::int64_t file_slab_bytes = std::int64_t{16} << 20;

/// Brings a formula's elements to the host in row-major order, one slab at a time. A struct's
/// padding comes as zeros. Construct one at a time: a formula that cannot be computed in slabs,
/// such as a sort, is computed whole.
class WEFT_FOR_PARTS SlabSource {
 public:
  explicit SlabSource(const Formula& values);

  /// The dense elements of the next slab, valid until the next call; empty after the last slab.
  std::span<const std::byte> next();
  /// Where that slab lies in the whole: `shape` has its extents, and `sources` its starts.
  const IndexMap& slab() const { return slabs_[next_ - 1]; }

 private:
  Formula values_;
  std::vector<IndexMap> slabs_;
  std::size_t next_ = 0;
  /// The next slab, if the array's own memory holds just what a file should.
  const std::byte* in_place_ = nullptr;
  std::vector<std::byte> buffer_;
};

using VisitBlock = std::function<void(const IndexMap& block)>;

/// An array as a file holds it.
struct StoredArray {
  /// For messages, such as `"u" in "run.npz"`.
  std::string label;
  /// It has no `shape`.
  Dtype dtype;
  Shape shape;
  /// The file holds the transpose in row-major order, so blocks and slabs have the axes reversed.
  bool fortran_order = false;
  /// For a file that is best read chunk by chunk: visits boxes that cover the array once. Each is
  /// then cut into slabs. By default there is one.
  std::function<void(const VisitBlock&)> for_each_block{};
  /// Whether slabs may be left unread.
  bool is_random_access = false;
};

/// Fills the bytes with a slab's elements, as the file holds them. Slabs come in the file's order.
using ReadSlab = std::function<void(const IndexMap& slab, std::span<std::byte> bytes)>;

/// Makes the requested array. It swaps bytes, matches fields by name and converts numbers. For
/// elements that are `std::array`s, it takes their extents from the stored array's last axes.
Tensor load_slabs(const StoredArray& stored, const LoadRequest& request, const ReadSlab& read_slab);

/// While tracing, what a file held becomes a constant of the trace. The tensor is dense, on the
/// CPU.
Tensor traced_constant(const Tensor& loaded, Place place);

/// A box of an entry's elements, in the host's memory and byte order.
struct HostSlab {
  std::byte* address;
  Shape start;
  Shape shape;
  Shape strides;  ///< in bytes
};

struct SlabSink {
  /// A slab that is not wanted is skipped where the format allows it. It has no address yet.
  std::function<bool(const HostSlab&)> wants;
  std::function<void(const HostSlab&)> take;
};

/// Reads an entry slab by slab, in any order, with the layout of elements that `describe` gives.
void scan_entry(EntryReader& file, const std::string& name, const SlabSink& sink);

/// Throws the IoError for an entry that is missing, with a list of those that the file has.
[[noreturn]] WEFT_FOR_PARTS void refuse_missing(const EntryReader& file, const std::string& name);
/// A name from a file, in quotes. One that is very long or has control characters is escaped.
WEFT_FOR_PARTS std::string quoted_name(const std::string& name);
/// A sentence that lists the file's entries, to end a message with.
WEFT_FOR_PARTS std::string list_entries(const EntryReader& file);
WEFT_FOR_PARTS std::string list_entries(const std::vector<std::string>& names);

/// As in `float32`, or `{x: float32, id: int64}`.
WEFT_FOR_PARTS std::string describe(const Dtype& dtype);

}  // namespace weft::detail
