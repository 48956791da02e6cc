// Carries errors in the data from what one statement, launch or call reads to what it writes.
#pragma once

#include "device/runtime/storage.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail {

/// Name all that the work reads and writes, and then `run` it.
class MarkedWork {
 public:
  /// It `checks` if a kernel of it may report.
  MarkedWork(Context& context, bool checks) : context_(context), checks_(checks) {}
  MarkedWork(const MarkedWork&) = delete;
  MarkedWork& operator=(const MarkedWork&) = delete;

  void reads(const Tensor& source) {
    if (!source.storage->marks().is_empty()) collect(source);
  }
  /// What keeps some of its elements is read too. The tensor must outlast `run`.
  void writes(const Tensor& destination);

  template <class Body>
  void run(const Body& body) {
    start();
    try {
      body();
    } catch (...) {
      abandon();
      throw;
    }
    finish();
  }
  /// Call after `run`. Throws the work's own error on the CPU, and any error that has reached
  /// memory which the user reads with no call to Weft.
  void raise_if_due() const;

  // While it runs:
  /// Where its kernels report; null unless it checks.
  std::uint64_t* status() const { return status_; }
  /// Whether its results are sure to be marked. It does not wait.
  bool has_failed() const {
    return is_doomed_ ||
           (status_ != nullptr && std::atomic_ref(*status_).load(std::memory_order_relaxed) != 0);
  }
  /// Call after a wait. Throws any error so far, also that of something which it reads.
  void raise_any();

 private:
  void collect(const Tensor& source);
  bool joins_its_source();
  void start();
  void decide_on_host();
  void finish();
  void abandon();

  Context& context_;
  bool checks_;
  Marks::Clock began_at_ = Marks::now();
  bool is_doomed_ = false;  ///< it reads something that is known to have failed
  Verdicts sources_;
  SmallVector<const Tensor*, 8> destinations_;
  std::vector<Tensor> crowded_;
  std::shared_ptr<Verdict> verdict_;
  bool is_open_ = false;
  std::uint64_t* status_ = nullptr;
  std::uint64_t host_status_ = 0;
};

/// Call once the host has waited for the elements.
WEFT_FOR_PARTS void raise_if_marked(const Tensor& tensor);
/// The same where it has not. This waits only if nothing else could tell.
WEFT_FOR_PARTS void wait_and_raise_if_marked(const Tensor& tensor);
/// The elements were overwritten from outside Weft.
WEFT_FOR_PARTS void clear_marks(const Tensor& tensor);

}  // namespace weft::detail
