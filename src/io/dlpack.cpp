// Exports and imports tensors through DLPack.
#include "weft/detail/dlpack.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "device/runtime/marked_work.hpp"
#include "frontend/arrays/statements.hpp"
#include "support/noncopyable.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// DLDeviceType.
namespace device_kind {
constexpr int host = 1;
constexpr int cuda = 2;
constexpr int cuda_pinned = 3;
constexpr int rocm = 10;
constexpr int rocm_pinned = 11;
constexpr int extension = 12;
constexpr int cuda_unified = 13;
}  // namespace device_kind

/// DLDataTypeCode.
int code_of(Type type) {
  if (type == Type::b8) return 6;
  if (is_complex(type)) return 5;
  if (type == Type::bf16) return 4;
  if (kind_of(type) == Kind::floating) return 2;
  return is_unsigned(type) ? 1 : 0;
}

void check_type(const DlpackTensor& described, Type wanted) {
  if (is_of_type(described, wanted)) return;
  for (int code = 0; code < type_count; ++code) {
    if (const auto type = static_cast<Type>(code); is_of_type(described, type)) {
      throw Error(text(
          "from_dlpack: the tensor holds {}, and {} was asked for. Take it as it is, and cast.",
          name_of(type), name_of(wanted)));
    }
  }
  throw Unsupported(
      text("from_dlpack: Weft has no element of DLPack's code {} with {} bits and {} lanes.",
           described.type_code, described.bits, described.lanes));
}

class ExportedTensor : public DlpackTensor, NonCopyable {
 public:
  ExportedTensor(const Tensor& tensor, bool writes)
      : DlpackTensor{}, view_(tensor), shape_(tensor.layout.shape), strides_(strides_of(tensor)) {
    address = count_of(shape_) == 0 ? nullptr : tensor.address;
    std::tie(device_kind, device_number) = dlpack_name_of(place_of(tensor));
    type_code = code_of(tensor.layout.type);
    bits = 8 * size_of(tensor.layout.type);
    lanes = 1;
    rank = shape_.rank();
    shape = shape_.data();
    strides = strides_.data();
    is_read_only = !writes || may_overlap_itself(tensor.layout);
  }

  // A consumer may call the deleter with work still queued, on streams that it does not name.
  ~ExportedTensor() {
    try {
      if (view_.storage) view_.storage->context().driver().wait_for_foreign_streams();
    } catch (const Error&) {
      // A lost device reports that again at its next call.
    }
  }

  /// Keeps the stream alive, because destroying the last copy of a Stream would wait for it.
  void hold(const Stream& consumer) { consumer_ = consumer; }

 private:
  Viewer view_;
  std::optional<Stream> consumer_;
  Shape shape_;
  Strides strides_;
};

/// Calls the producer's deleter when the storage is destroyed.
struct Producer final : Keeper {
  Producer(void* tensor, void (*deleter)(void*)) : owner(tensor, deleter) {}

  std::unique_ptr<void, void (*)(void*)> owner;
};

}  // namespace

// In DLPack, memory that the host can reach always has the device number 0.
std::pair<int, int> dlpack_name_of(Place place) {
  const auto [device, memory] = place;
  switch (device.backend()) {
    case Backend::cuda:
      if (memory == Memory::device) return {device_kind::cuda, device.number()};
      return {memory == Memory::pinned ? device_kind::cuda_pinned : device_kind::cuda_unified, 0};
    case Backend::hip:
      if (memory == Memory::pinned) return {device_kind::rocm_pinned, 0};
      return {device_kind::rocm, device.number()};
    case Backend::sim:
      if (memory == Memory::device) return {device_kind::extension, device.number()};
      break;
    case Backend::cpu: break;
  }
  return {device_kind::host, 0};
}

Place place_named(int kind, int number) {
  const auto numbered = [&](Backend backend) { return Device(backend, number); };
  const auto any = [&](Backend backend) {
    return default_device().backend() == backend ? default_device() : numbered(backend);
  };
  switch (kind) {
    case device_kind::host: return cpu();
    case device_kind::cuda: return numbered(Backend::cuda);
    case device_kind::cuda_pinned: return {any(Backend::cuda), Memory::pinned};
    case device_kind::cuda_unified: return {any(Backend::cuda), Memory::unified};
    case device_kind::rocm: return numbered(Backend::hip);
    case device_kind::rocm_pinned: return {any(Backend::hip), Memory::pinned};
    case device_kind::extension: return numbered(Backend::sim);
    default:
      throw Unsupported(
          text("from_dlpack: the tensor's device is of DLPack's kind {}. Weft takes the CPU, CUDA "
               "and ROCm.",
               kind));
  }
}

std::shared_ptr<const DlpackTensor> export_tensor(const Tensor& tensor, bool writes,
                                                  const Stream* consumer) {
  refuse_while_tracing("An array is lent (by to_dlpack)");
  const auto described = std::make_shared<ExportedTensor>(tensor, writes);
  if (!tensor.storage) return described;
  Storage& storage = *tensor.storage;
  check_real(tensor);
  if (consumer == nullptr) {
    storage.wait_for_host(described->is_read_only ? Intent::read : Intent::write);
    raise_if_marked(tensor);
    if (!described->is_read_only) storage.note_write(tensor);
    storage.is_exposed = true;
    return described;
  }
  if (consumer->device() != storage.place().device) {
    throw PlaceError(text("to_dlpack: the array is on {} and the stream on {}.",
                          storage.place().device.name(), consumer->device().name()));
  }
  wait_and_raise_if_marked(tensor);
  described->hold(*consumer);
  // The caller's own work on borrowed memory is unrecorded, so record a write in its place.
  if (storage.is_borrowed()) Submission(storage.context()).use(storage, Intent::write);
  const StreamScope scope(*consumer);
  expose(tensor, Exposure::both, !described->is_read_only, -1);
  return described;
}

bool is_of_type(const DlpackTensor& described, Type type) {
  return !is_record(type) && described.type_code == code_of(type) &&
         described.bits == 8 * size_of(type) && described.lanes == 1;
}

Tensor borrow(const DlpackTensor& described, Type type, bool writes, void* owner,
              void (*deleter)(void*)) {
  refuse_while_tracing("A tensor is borrowed (by from_dlpack)");
  check_type(described, type);
  if (writes && described.is_read_only)
    throw Error(
        "from_dlpack: the tensor is read-only. Ask for const elements, as in from_dlpack<const "
        "float>.");
  if (described.rank < 0 || described.rank > max_rank ||
      (described.rank > 0 && described.shape == nullptr))
    throw ShapeError(text("from_dlpack: a tensor has a shape, of rank 0 to {}; this one has {}.",
                          max_rank,
                          described.shape == nullptr ? "none" : text("rank {}", described.rank)));

  const Shape shape = std::span(described.shape, described.rank);
  const bool is_strided = described.strides != nullptr;
  const Strides strides = std::span(described.strides, is_strided ? described.rank : 0);
  Tensor tensor =
      wrapped(described.address, type, shape, is_strided ? &strides : nullptr,
              place_named(described.device_kind, described.device_number), "from_dlpack");
  // The producer has ordered the current stream after its work. A write makes other streams follow.
  Submission(tensor.storage->context()).use(*tensor.storage, Intent::write);
  tensor.storage->keeper = std::make_unique<Producer>(owner, deleter);
  return tensor;
}

}  // namespace weft::detail
