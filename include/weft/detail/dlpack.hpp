// The untyped functions behind DLPack. They speak in the numbers that its specification fixes, so
// the library builds without its header.
#pragma once

#include "weft/detail/elements.hpp"
#include "weft/stream.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// A DLTensor's fields.
struct DlpackTensor {
  void* address;
  int device_kind;
  int device_number;
  int type_code;
  int bits;
  int lanes;
  int rank;
  std::int64_t* shape;
  std::int64_t* strides;  ///< in elements; null for row-major
  bool is_read_only;
};

/// The elements last until the loan is dropped. They are ready for work on `consumer`, or with
/// none, for any use.
std::shared_ptr<const DlpackTensor> export_tensor(const Tensor& tensor, bool writes,
                                                  const Stream* consumer);

/// The kind and the number of a DLDevice.
std::pair<int, int> dlpack_name_of(Place place);
Place place_named(int kind, int number);

bool is_of_type(const DlpackTensor& described, Type type);
/// `deleter(owner)` is called once Weft is done with the elements, and never if this throws.
Tensor borrow(const DlpackTensor& described, Type type, bool writes, void* owner,
              void (*deleter)(void*));

}  // namespace weft::detail
#pragma GCC visibility pop
