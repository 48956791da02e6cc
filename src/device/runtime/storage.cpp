// The memory behind arrays and views.
#include "device/runtime/storage.hpp"

#include "core/layout.hpp"

namespace weft::detail {

Storage::Storage(Place place, std::size_t bytes, Holder holder)
    : context_(context_of(place.device)), place_(place), holder_(holder) {
  if (bytes > 0)
    block_ = context_.pool().take(bytes, place.memory, &context_.current_queue(), holder);
}

Storage::~Storage() {
  if (keeper) settle();
  if (block_.address != nullptr)
    context_.pool().give_back(std::move(block_), place_.memory, holder_);
}

void Storage::pass_to(const void* array) noexcept {
  array_.store(reinterpret_cast<std::uintptr_t>(array), std::memory_order_relaxed);
}

// Without a known Array, the holder is an odd number that it has not had before, which cannot equal
// an Array's address. During a swap, another Array may have taken the storage already.
void Storage::take_from(const void* array) noexcept {
  const std::uintptr_t now = holder();
  if (now == 0 || now % 2 == 1 || now == reinterpret_cast<std::uintptr_t>(array))
    array_.store(2 * ++releases_ + 1, std::memory_order_relaxed);
}

bool Storage::has_more_than(const Tensor& tensor) const {
  return !form_.is_known ||
         byte_count(tensor.layout) != count_of(form_.shape) * size_of(form_.type) ||
         may_overlap_itself(tensor.layout);
}

void Storage::note_write(const Tensor& tensor) {
  if (has_more_than(tensor)) versions_.note_write_to_part(tensor);
  else versions_.note_write();
}

std::vector<std::shared_ptr<Queue>> Storage::blockers(Intent intent) const {
  const std::lock_guard lock(context_.order());
  return block_.usage.blockers(intent);
}

void Storage::wait_for_streams(Intent intent) {
  context_.driver().check_alive();
  for (const auto& queue : blockers(intent)) queue->finish();
}

void Storage::settle() noexcept {
  for (const auto& queue : blockers(Intent::write)) queue->settle();
}

void Storage::wait_for_host(Intent intent) {
  if (place_.device.is_cpu()) return;
  wait_for_streams(intent);
  // Weft has no record of the caller's own work on borrowed memory.
  if (borrowed_) context_.current_queue().finish();
  context_.print_buffer().deliver();
}

Submission::Submission(Context& context)
    : context_(context), queue_(context.current_queue()), lock_(context.order(), std::defer_lock) {
  if (context.device().is_cpu()) return;
  context.driver().check_alive();
  lock_.lock();
  ticket_ = queue_.issue();
}

void Submission::divert(NativeStream recorder, const std::function<void()>& body) try {
  recorder_ = recorder;
  body();
  recorder_.reset();
} catch (...) {
  recorder_.reset();
  throw;
}

Tensor allocate_dense(Type type, const Shape& shape, Place place) {
  auto storage = std::make_shared<Storage>(place, count_of(shape) * size_of(type));
  std::byte* address = storage->address();
  storage->set_form(address, type, shape);
  return {std::move(storage), address, dense_layout(type, shape)};
}

Tensor borrow_host(const void* address, Layout layout) {
  return {std::make_shared<Storage>(cpu()), static_cast<std::byte*>(const_cast<void*>(address)),
          std::move(layout)};
}

}  // namespace weft::detail
