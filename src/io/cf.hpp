// The CF conventions for packed and missing values, applied as xarray applies them: `_Unsigned`,
// then `_FillValue` and `missing_value`, then `scale_factor` and `add_offset`.
//
// All of it runs on the host, on numbers in the host's byte order.
#pragma once

#include "io/hyperslab.hpp"
#include "weft/attribute.hpp"

namespace weft::detail {

/// Whether an attribute of this name changes what the stored numbers mean.
WEFT_FOR_PARTS bool is_cf_coding(const std::string& key);

/// The type of the values that the stored numbers stand for.
WEFT_FOR_PARTS Dtype decoded_dtype(const StoredArray& stored, const Attributes& attributes);

/// Loads a slice of the decoded values. A missing value becomes NaN, or, in a request for integers,
/// an IoError. With no attributes, it loads the stored numbers.
WEFT_FOR_PARTS Tensor load_decoded(const StoredArray& stored, const Shape& chunk,
                                   const Attributes& attributes,
                                   std::span<const Subscript> subscripts,
                                   const LoadRequest& request, const ReadHyperslab& read);

/// Chooses the type of a new variable, and converts the attributes that mark missing values to it.
/// Floating values that have a `scale_factor` and an integer `_FillValue` take the latter's type.
WEFT_FOR_PARTS Type choose_stored_type(const std::string& label, Type values,
                                       Attributes& attributes);

using WriteSlab = std::function<void(const IndexMap& slab, std::span<const std::byte> bytes)>;

/// Passes on the numbers of type `stored` that decode to `values`, or throws if there are none.
/// Integers that go to a variable of integers are taken to be packed already.
WEFT_FOR_PARTS void write_encoded(const std::string& label, const Formula& values, Type stored,
                                  const Attributes& attributes, const WriteSlab& write);

}  // namespace weft::detail
