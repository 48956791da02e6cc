// Arrays to and from NumPy, PyTorch, CuPy, JAX and others through DLPack, with no copy.
#pragma once

// Any copy of the header from 0.6 on will do, PyTorch's too if it is included first.
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "weft/array.hpp"
#include "weft/core/error.hpp"
#include "weft/detail/dlpack.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

template <class Managed>
concept Versioned = requires(Managed managed) {
  managed.version.major;
};
/// DLPACK_FLAG_BITMASK_READ_ONLY.
inline constexpr std::uint64_t read_only_flag = 1;

template <class Managed, ArrayLike A>
Managed* lent_as(A& array, const Stream* consumer) {
  static_assert(Numeric<ValueOf<A>>,
                "weft: DLPack has no structs; hand over field(array, &S::member)");
  struct Holder {
    std::shared_ptr<const DlpackTensor> described;
    Managed managed = {};
  };
  std::shared_ptr<const DlpackTensor> described;
  if constexpr (IsExpr<A>) described = export_tensor(evaluate(formula_of(array)), true, consumer);
  else described = export_tensor(Internals::state(array), Writable<A>, consumer);

  auto* holder = new Holder{described};
  Managed& managed = holder->managed;
  managed.manager_ctx = holder;
  managed.deleter = [](Managed* self) { delete static_cast<Holder*>(self->manager_ctx); };
  managed.dl_tensor = {
      described->address,
      {static_cast<DLDeviceType>(described->device_kind), described->device_number},
      described->rank,
      {static_cast<std::uint8_t>(described->type_code), static_cast<std::uint8_t>(described->bits),
       1},
      described->shape,
      described->strides,
      0};
  if constexpr (Versioned<Managed>) {
    managed.version = {1, 0};
    managed.flags = described->is_read_only ? read_only_flag : 0;
  }
  return &managed;
}

inline DlpackTensor dlpack_tensor_of(const DLTensor& tensor) {
  return {tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset,
          static_cast<int>(tensor.device.device_type),
          tensor.device.device_id,
          tensor.dtype.code,
          tensor.dtype.bits,
          tensor.dtype.lanes,
          tensor.ndim,
          tensor.shape,
          tensor.strides,
          false};
}

template <class T, class Managed>
View<T> borrowed_as(Managed* managed) {
  static_assert(Numeric<std::remove_const_t<T>>,
                "weft: DLPack has no structs; take numbers, and reinterpret them");
  if (managed == nullptr) throw Error("from_dlpack: the tensor is null.");
  bool is_read_only = false;
  if constexpr (Versioned<Managed>) {
    if (managed->version.major != 1) {
      throw Unsupported("from_dlpack: the tensor is of DLPack " +
                        std::to_string(managed->version.major) + ", and Weft reads DLPack 1.");
    }
    is_read_only = (managed->flags & read_only_flag) != 0;
  }
  DlpackTensor described = dlpack_tensor_of(managed->dl_tensor);
  described.is_read_only = is_read_only;
  return Internals::make<View<T>>(
      borrow(described, type_of<T>, !std::is_const_v<T>, managed, [](void* owner) {
        auto* self = static_cast<Managed*>(owner);
        if (self->deleter != nullptr) self->deleter(self);
      }));
}

}  // namespace detail

/// Exports the elements, which stay alive until the tensor's deleter is called. A formula is
/// evaluated first. Waits for the work on the elements, so that any stream may use them.
template <detail::ArrayLike A>
[[nodiscard]] DLManagedTensor* to_dlpack(A&& array) {
  return detail::lent_as<DLManagedTensor>(array, nullptr);
}
/// The same, but for device memory the `consumer` stream waits for that work instead of the host.
template <detail::ArrayLike A>
[[nodiscard]] DLManagedTensor* to_dlpack(A&& array, const Stream& consumer) {
  return detail::lent_as<DLManagedTensor>(array, &consumer);
}

/// A view of the tensor's elements, which must be ready for work on the current stream. Weft calls
/// the deleter when the last view is destroyed. If this throws, the caller still owns the tensor.
template <class T>
[[nodiscard]] View<T> from_dlpack(DLManagedTensor* tensor) {
  return detail::borrowed_as<T>(tensor);
}

/// Whether the tensor has elements of type `T`, as `from_dlpack<T>` requires.
template <class T>
bool dlpack_holds(const DLTensor& tensor) {
  return detail::is_of_type(detail::dlpack_tensor_of(tensor), detail::type_of<T>);
}

/// These two convert between a Place and a DLDevice.
inline DLDevice dlpack_device(Place place) {
  const auto [kind, number] = detail::dlpack_name_of(place);
  return {static_cast<DLDeviceType>(kind), number};
}
inline Place dlpack_place(DLDevice device) {
  return detail::place_named(device.device_type, device.device_id);
}

#ifdef DLPACK_MAJOR_VERSION
/// As `to_dlpack`, in the form of DLPack 1, which marks const and broadcast elements as read-only.
template <detail::ArrayLike A>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(A&& array) {
  return detail::lent_as<DLManagedTensorVersioned>(array, nullptr);
}
template <detail::ArrayLike A>
[[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned(A&& array, const Stream& consumer) {
  return detail::lent_as<DLManagedTensorVersioned>(array, &consumer);
}

/// `T` must be const for a read-only tensor.
template <class T>
[[nodiscard]] View<T> from_dlpack(DLManagedTensorVersioned* tensor) {
  return detail::borrowed_as<T>(tensor);
}
#endif

}  // namespace weft
#pragma GCC visibility pop
