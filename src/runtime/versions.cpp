// A write to one part carries the readers of other parts over to the new version.
#include "runtime/versions.hpp"

#include <utility>

#include "base/layout.hpp"

namespace weft::detail {

void Versions::note_write() {
  const std::uint64_t writes = writes_.load(std::memory_order_relaxed) + 1;
  writes_.store(writes, std::memory_order_relaxed);
  current_.store(writes, std::memory_order_relaxed);
}

void Versions::note_write_to_part(const Tensor& part) {
  const ThreadNumber writer = this_thread_number();
  const std::lock_guard lock(mutex_);
  const std::uint64_t before = current();
  note_write();
  for (PartReader* reader = first_reader_; reader != nullptr; reader = reader->next_) {
    if (reader->last_version_ == before && reader->thread_ != writer &&
        !may_overlap(reader->part_, part))
      reader->last_version_ = current();
  }
}

PartReader::PartReader(Versions& versions, const Tensor& part)
    : versions_(versions), part_{nullptr, part.address, part.layout} {
  const std::lock_guard lock(versions.mutex_);
  first_version_ = last_version_ = versions.current();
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
  return last_version_ == versions_.current();
}

}  // namespace weft::detail
