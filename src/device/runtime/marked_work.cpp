// Gives a piece of work its verdict, and its destinations their marks.
#include "device/runtime/marked_work.hpp"

#include <algorithm>

#include "core/layout.hpp"

namespace weft::detail {
namespace {

bool has_elements(const Tensor& tensor) { return count_of(tensor.layout.shape) > 0; }

Verdicts verdicts_on(const Tensor& tensor) {
  Verdicts verdicts;
  if (tensor.storage && !tensor.storage->marks().is_empty() && has_elements(tensor))
    tensor.storage->marks().collect(tensor, verdicts);
  return verdicts;
}

void raise_first(std::span<const std::shared_ptr<Verdict>> verdicts) {
  if (std::ranges::any_of(verdicts, &Verdict::is_pending)) Verdict::update_all();
  for (const std::shared_ptr<Verdict>& verdict : verdicts) {
    if (const auto error = verdict->error()) error->raise();
  }
}

/// A statement that writes such memory is done with it when it returns.
bool is_read_by_pointer(const Storage& storage) {
  return storage.is_borrowed() ? storage.is_reached_by_host()
                               : storage.is_exposed && storage.place().device.is_cpu();
}

}  // namespace

void MarkedWork::collect(const Tensor& source) {
  if (!has_elements(source)) return;
  const std::size_t known = sources_.size();
  source.storage->marks().collect(source, sources_);
  // Repeats do no harm, so only the cheap ones are sought.
  if (known > 0 && sources_.size() == known + 1 && sources_.back() == sources_.front())
    sources_.pop_back();
}

void MarkedWork::writes(const Tensor& destination) {
  if (!has_elements(destination)) return;
  destinations_.push_back(&destination);
  if (Marks& marks = destination.storage->marks(); marks.is_crowded())
    collect(crowded_.emplace_back(marks.hull(destination.storage)));
}

// A time loop that changes its state in place then keeps one verdict, and one status word.
bool MarkedWork::joins_its_source() {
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
  return Verdict::reopen(sources_[0], context_, marks + sources_.size());
}

void MarkedWork::start() {
  is_doomed_ = std::ranges::any_of(sources_, &Verdict::has_failed);
  if (context_.device().is_cpu()) {
    if (checks_) status_ = &host_status_;
  } else if (checks_ || sources_.size() > 1) {
    verdict_ = checks_ && joins_its_source()
                   ? sources_[0]
                   : Verdict::open(context_, std::move(sources_), checks_);
    status_ = verdict_->status();
    is_open_ = true;
  } else if (!sources_.empty()) {
    verdict_ = sources_[0];
  }
}

void MarkedWork::decide_on_host() {
  if (context_.device().is_cpu() && !verdict_ && (host_status_ != 0 || !sources_.empty()))
    verdict_ = Verdict::of_finished(host_status_, sources_);
}

void MarkedWork::finish() {
  if (is_open_) verdict_->seal();
  decide_on_host();
  for (const Tensor& hull : crowded_) hull.storage->marks().replace(hull, verdict_, began_at_);
  for (const Tensor* destination : destinations_) {
    Marks& marks = destination->storage->marks();
    if (verdict_ || !marks.is_empty()) marks.replace(*destination, verdict_, began_at_);
  }
}

// A destination may now hold old elements and new ones.
void MarkedWork::abandon() {
  if (is_open_) verdict_->seal();
  decide_on_host();
  if (!verdict_) return;
  for (const Tensor* destination : destinations_)
    destination->storage->marks().add(*destination, verdict_);
}

void MarkedWork::raise_if_due() const {
  const auto is_watched = [](const Tensor* it) { return is_read_by_pointer(*it->storage); };
  if (verdict_ && (host_status_ != 0 || std::ranges::any_of(destinations_, is_watched)))
    raise_first({&verdict_, 1});
}

void MarkedWork::raise_any() {
  if (!context_.device().is_cpu()) {
    if (verdict_) raise_first({&verdict_, 1});
  } else if (host_status_ != 0) {
    decide_on_host();
    raise_first({&verdict_, 1});
  } else {
    raise_first(sources_);
  }
}

void raise_if_marked(const Tensor& tensor) { raise_first(verdicts_on(tensor)); }

void wait_and_raise_if_marked(const Tensor& tensor) {
  const Verdicts verdicts = verdicts_on(tensor);
  if (std::ranges::any_of(verdicts, &Verdict::is_pending))
    tensor.storage->wait_for_streams(Intent::read);
  raise_first(verdicts);
}

void clear_marks(const Tensor& tensor) {
  if (!tensor.storage->marks().is_empty() && has_elements(tensor))
    tensor.storage->marks().replace(tensor, nullptr, Marks::now());
}

}  // namespace weft::detail
