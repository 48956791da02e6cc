// A write to one part carries the readers of other parts over to the new version.
#include "device/runtime/versions.hpp"

#include <algorithm>
#include <utility>

#include "core/layout.hpp"

namespace weft::detail {

void Versions::note_write() {
  const std::uint64_t writes = writes_.load(std::memory_order_relaxed) + 1;
  writes_.store(writes, std::memory_order_relaxed);
  real_.store(writes, std::memory_order_relaxed);
}

void Versions::note_write_to_part(const Tensor& part) {
  const ThreadNumber writer = this_thread_number();
  const std::lock_guard lock(mutex_);
  const std::uint64_t before = real();
  note_write();
  for (PartReader* reader = first_reader_; reader != nullptr; reader = reader->next_) {
    if (reader->last_version_ == before && reader->thread_ != writer &&
        !may_overlap(reader->part_, part))
      reader->last_version_ = real();
  }
}

std::uint64_t Versions::record_write() {
  const std::lock_guard lock(mutex_);
  return std::exchange(own_recording().version, ++writes_);
}

void Versions::take_back(std::uint64_t before) {
  const std::lock_guard lock(mutex_);
  own_recording().version = before;
}

void Versions::record_part(const Tensor& part) {
  const std::lock_guard lock(mutex_);
  std::vector<Tensor>& parts = own_recording().parts;
  if (parts.empty() || !coincide(parts.back(), part))
    parts.push_back({nullptr, part.address, part.layout});
}

void Versions::end_recording() {
  if (!is_recorded_) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(recordings_, [](const Recording& it) {
    return it.thread == this_thread_number() && it.version == 0;
  });
  is_recorded_ = !recordings_.empty();
}

std::uint64_t Versions::recorded_or_real() const {
  const std::lock_guard lock(mutex_);
  return version_for(this_thread_number());
}

bool Versions::meets_recorded_part(const Tensor& part) const {
  const auto meets = [&](const Tensor& written) { return may_overlap(written, part); };
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      recordings_, [&](const Recording& it) { return std::ranges::any_of(it.parts, meets); });
}

std::uint64_t Versions::version_for(ThreadNumber thread) const {
  const auto own = std::ranges::find(recordings_, thread, &Recording::thread);
  return own != recordings_.end() && own->version != 0 ? own->version : real();
}

Versions::Recording& Versions::own_recording() {
  const auto own = std::ranges::find(recordings_, this_thread_number(), &Recording::thread);
  if (own != recordings_.end()) return *own;
  is_recorded_ = true;
  return recordings_.emplace_back(Recording{this_thread_number()});
}

PartReader::PartReader(Versions& versions, const Tensor& part)
    : versions_(versions), part_{nullptr, part.address, part.layout} {
  const std::lock_guard lock(versions.mutex_);
  first_version_ = last_version_ = versions.version_for(thread_);
  next_ = std::exchange(versions.first_reader_, this);
  if (next_ != nullptr) next_->previous_ = this;
}

PartReader::~PartReader() {
  const std::lock_guard lock(versions_.mutex_);
  (previous_ != nullptr ? previous_->next_ : versions_.first_reader_) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

bool PartReader::is_fresh() const {
  const std::lock_guard lock(versions_.mutex_);
  return last_version_ == versions_.version_for(this_thread_number());
}

}  // namespace weft::detail
