// Gives a piece of work its error state, and marks its destinations with it.
#include "device/runtime/marked_work.hpp"

#include <algorithm>

#include "core/layout.hpp"

namespace weft::detail {
namespace {

bool has_elements(const Tensor& tensor) { return count_of(tensor.layout.shape) > 0; }

ErrorStates states_on(const Tensor& tensor) {
  ErrorStates states;
  if (tensor.storage && !tensor.storage->marks().is_empty() && has_elements(tensor))
    tensor.storage->marks().collect(tensor, states);
  return states;
}

void raise_first(std::span<const std::shared_ptr<ErrorState>> states) {
  if (std::ranges::any_of(states, &ErrorState::is_pending)) ErrorState::update_all();
  for (const std::shared_ptr<ErrorState>& state : states) {
    if (const auto error = state->error()) error->raise();
  }
}

/// Whether the user can read the memory directly. A statement that writes it is synchronous.
bool is_read_by_pointer(const Storage& storage) {
  return storage.is_borrowed() ? storage.is_reached_by_host()
                               : storage.is_exposed && storage.place().device.is_cpu();
}

}  // namespace

void MarkedWork::collect(const Tensor& source) {
  if (!has_elements(source)) return;
  const std::size_t known = sources_.size();
  source.storage->marks().collect(source, sources_);
  // Duplicates are harmless, so only the one that is cheap to detect is removed.
  if (known > 0 && sources_.size() == known + 1 && sources_.back() == sources_.front())
    sources_.pop_back();
}

void MarkedWork::writes(const Tensor& destination) {
  if (!has_elements(destination)) return;
  destinations_.push_back(&destination);
  if (ErrorMarks& marks = destination.storage->marks(); marks.is_crowded())
    collect(crowded_.emplace_back(marks.hull(destination.storage)));
}

// With this, a loop that updates its arrays in place keeps one error state and one status word.
bool MarkedWork::reuses_source_state() {
  if (sources_.size() != 1 || !sources_[0]->is_pending()) return false;
  std::size_t marks = 0;
  for (const Tensor* destination : destinations_) {
    const auto shares_storage = [&](const Tensor* it) {
      return it != destination && it->storage == destination->storage;
    };
    if (destination->storage->marks().is_empty()) continue;
    if (std::ranges::any_of(destinations_, shares_storage)) return false;
    marks += destination->storage->marks().count_within(*destination, *sources_[0]);
  }
  return ErrorState::reopen(sources_[0], context_, marks + sources_.size());
}

void MarkedWork::start() {
  reads_failed_input_ = std::ranges::any_of(sources_, &ErrorState::has_failed);
  has_doubtful_input_ = !std::ranges::all_of(sources_, &ErrorState::is_clean);
  if (context_.device().is_cpu()) {
    if (checks_) status_ = &host_status_;
  } else if (checks_ || sources_.size() > 1) {
    state_ = checks_ && reuses_source_state()
                 ? sources_[0]
                 : ErrorState::open(context_, std::move(sources_), checks_);
    status_ = state_->status();
    is_open_ = true;
  } else if (!sources_.empty()) {
    state_ = sources_[0];
  }
}

void MarkedWork::decide_on_host() {
  if (context_.device().is_cpu() && !state_ && (host_status_ != 0 || !sources_.empty()))
    state_ = ErrorState::of_finished(host_status_, sources_);
}

void MarkedWork::finish() {
  if (is_open_) state_->seal();
  decide_on_host();
  for (const Tensor& hull : crowded_) hull.storage->marks().replace(hull, state_, began_at_);
  for (const Tensor* destination : destinations_) {
    ErrorMarks& marks = destination->storage->marks();
    if (state_ || !marks.is_empty()) marks.replace(*destination, state_, began_at_);
  }
}

// The work threw partway, so a destination may hold both old and new elements. Keep its old marks.
void MarkedWork::abandon() {
  if (is_open_) state_->seal();
  decide_on_host();
  if (!state_) return;
  for (const Tensor* destination : destinations_)
    destination->storage->marks().add(*destination, state_);
}

void MarkedWork::raise_if_due() const {
  const auto is_watched = [](const Tensor* it) { return is_read_by_pointer(*it->storage); };
  if (state_ && (host_status_ != 0 || std::ranges::any_of(destinations_, is_watched)))
    raise_first({&state_, 1});
}

void MarkedWork::raise_any() {
  if (!context_.device().is_cpu()) {
    if (state_) raise_first({&state_, 1});
  } else if (host_status_ != 0) {
    decide_on_host();
    raise_first({&state_, 1});
  } else {
    raise_first(sources_);
  }
}

void raise_if_marked(const Tensor& tensor) { raise_first(states_on(tensor)); }

void wait_and_raise_if_marked(const Tensor& tensor) {
  const ErrorStates states = states_on(tensor);
  if (std::ranges::any_of(states, &ErrorState::is_pending))
    tensor.storage->wait_for_streams(Intent::read);
  raise_first(states);
}

void clear_marks(const Tensor& tensor) {
  if (!tensor.storage->marks().is_empty() && has_elements(tensor))
    tensor.storage->marks().replace(tensor, nullptr, ErrorMarks::now());
}

}  // namespace weft::detail
