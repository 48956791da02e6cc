// Reads hyperslabs, and keeps netCDF-C away from the ones that it gets wrong.
#include "netcdf/elements.hpp"

#include <algorithm>
#include <cstring>

#include "core/layout.hpp"
#include "core/shapes.hpp"

namespace weft::detail::netcdf {
namespace {

/// In NetCDF-4, a variable may end before its unlimited dimensions do. netCDF-C 4.9.0 then
/// misplaces or loses elements, unless only the first dimension is unlimited and its stride is 1.
/// So other hyperslabs are first cut back to their last planes that hold more than the fill value.
class HyperslabReader {
 public:
  HyperslabReader(const Variable& variable, Type type) : variable_(variable) {
    const Attribute by_default = default_fill(type);
    fill_ = Internals::state(by_default).bytes;
    nc_type fill_type = NC_NAT;
    std::size_t count = 0;
    nc_inq_att(variable.group, variable.id, "_FillValue", &fill_type, &count);
    if (fill_type == variable.type && count == 1)
      nc_get_att(variable.group, variable.id, "_FillValue", fill_.data());
  }

  void operator()(const Hyperslab& slab, std::span<std::byte> bytes) const {
    if (std::ranges::none_of(natural_order(slab.count.rank()),
                             [&](std::int64_t axis) { return is_risky(slab, axis); }))
      return read_plainly(slab, bytes);

    Hyperslab written = slab;
    for (int axis = 0; axis < slab.count.rank(); ++axis) {
      if (!variable_.dimensions[axis].is_unlimited || slab.count[axis] == 1) continue;
      while (count_of(written.count) > 0 && ends_in_fill(written, axis)) --written.count[axis];
    }
    // The library may leave the bytes as they are where it has no elements.
    for (std::size_t at = 0; at < bytes.size(); at += fill_.size())
      std::memcpy(&bytes[at], fill_.data(), fill_.size());
    if (written.count == slab.count) return read_plainly(slab, bytes);
    std::vector<std::byte> part(count_of(written.count) * fill_.size());
    if (part.empty()) return;
    read_plainly(written, part);
    copy_to_corner(part, written.count, bytes, slab.count, 0);
  }

  bool ends_in_fill(Hyperslab slab, int axis) const {
    slab.start[axis] += (slab.count[axis] - 1) * slab.stride[axis];
    slab.count[axis] = slab.stride[axis] = 1;
    std::vector<std::byte> plane(count_of(slab.count) * fill_.size());
    (*this)(slab, plane);
    for (std::size_t at = 0; at < plane.size(); at += fill_.size()) {
      if (std::memcmp(&plane[at], fill_.data(), fill_.size()) != 0) return false;
    }
    return true;
  }

 private:
  bool is_risky(const Hyperslab& slab, std::int64_t axis) const {
    return variable_.dimensions[axis].is_unlimited && (axis > 0 || slab.stride[0] > 1);
  }

  void read_plainly(const Hyperslab& slab, std::span<std::byte> bytes) const {
    const std::vector<std::size_t> start(slab.start.begin(), slab.start.end());
    const std::vector<std::size_t> count(slab.count.begin(), slab.count.end());
    const std::vector<std::ptrdiff_t> stride(slab.stride.begin(), slab.stride.end());
    check(nc_get_vars(variable_.group, variable_.id, start.data(), count.data(), stride.data(),
                      bytes.data()),
          "read", variable_.label);
  }

  static void copy_to_corner(std::span<const std::byte> part, const Shape& part_shape,
                             std::span<std::byte> whole, const Shape& shape, int axis) {
    if (axis + 1 == shape.rank()) return void(std::ranges::copy(part, whole.begin()));
    const std::size_t from = part.size() / part_shape[axis], to = whole.size() / shape[axis];
    for (std::int64_t i = 0; i < part_shape[axis]; ++i)
      copy_to_corner(part.subspan(i * from, from), part_shape, whole.subspan(i * to, to), shape,
                     axis + 1);
  }

  Variable variable_;
  /// The bytes of one element.
  std::string fill_;
};

}  // namespace

Attribute default_fill(Type type) {
  return with_native(type, []<class T>(T zero) -> Attribute {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) return static_cast<T>(NC_FILL_DOUBLE);
    else if constexpr (!Integer<T>) return zero;
    else if constexpr (std::is_signed_v<T>)
      return static_cast<T>(Limits::min() + 1 + (sizeof(T) == 8));
    else return static_cast<T>(Limits::max() - (sizeof(T) == 8));
  });
}

Shape chunk_shape(const Variable& variable) {
  std::vector<std::size_t> chunk(variable.dimensions.size());
  int storage = NC_CONTIGUOUS;
  nc_inq_var_chunking(variable.group, variable.id, &storage, chunk.data());
  return storage == NC_CHUNKED ? Shape(chunk) : Shape();
}

std::int64_t records_before_fill(const Variable& variable, Type type) {
  const HyperslabReader reader(variable, type);
  Hyperslab whole = hyperslab_of(identity_map(variable.shape()));
  while (count_of(whole.count) > 0 && reader.ends_in_fill(whole, 0)) --whole.count[0];
  return whole.count[0];
}

ReadHyperslab hyperslab_reader(const Variable& variable, Type type) {
  // A compressed chunk is unpacked only once if the cache can hold it.
  const std::size_t chunk_bytes = count_of(chunk_shape(variable)) * size_of(type);
  std::size_t size = 0, slots = 0;
  float preemption = 0;
  if (nc_get_var_chunk_cache(variable.group, variable.id, &size, &slots, &preemption) == NC_NOERR &&
      size < chunk_bytes)
    nc_set_var_chunk_cache(variable.group, variable.id, chunk_bytes, slots, preemption);
  return HyperslabReader(variable, type);
}

}  // namespace weft::detail::netcdf
