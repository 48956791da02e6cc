// Turns subscripts into hyperslabs, the strided boxes that HDF5 and netCDF-C read and write.
#pragma once

#include "io/transfer.hpp"

namespace weft::detail {

/// Each has a number for each axis of the file's array. Strides are positive.
struct Hyperslab {
  Shape start;
  Shape stride;
  Shape count;
};

/// The elements that a slab of a `SlabSource` covers.
WEFT_FOR_PARTS Hyperslab hyperslab_of(const IndexMap& slab);

/// Fills the bytes with the elements in row-major order. It is never given an empty hyperslab.
using ReadHyperslab = std::function<void(const Hyperslab&, std::span<std::byte> bytes)>;

/// The arguments of `load_slabs` for a part of a file's array.
struct StoredSlice {
  StoredArray stored;
  ReadSlab read;
};

/// `chunk` is the shape of the file's chunks, or empty if it has none. A chunk is finished before
/// the next is begun, so each is decompressed once if the library's cache holds one.
StoredSlice slice_of(const StoredArray& whole, const Shape& chunk,
                     std::span<const Subscript> subscripts, ReadHyperslab read);

/// The first record of a hyperslab that lies in a chunk which is not `is_written`, if there is one.
/// A record is a position along the first axis, and a chunk is given by its first element.
WEFT_FOR_PARTS std::optional<std::int64_t> first_unwritten_record(
    const Hyperslab& where, const Shape& chunk,
    const std::function<bool(const Shape&)>& is_written);

/// The chunks for an array that grows along its first axis, by records of this shape.
WEFT_FOR_PARTS Shape chunk_for_records(const Shape& record, std::int64_t element_bytes);

}  // namespace weft::detail
