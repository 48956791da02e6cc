// Propagates data errors from what one statement, launch or call reads to what it writes.
#pragma once

#include "device/runtime/storage.hpp"
#include "support/noncopyable.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail {

/// A piece of work whose results get error marks (see `ErrorMarks`) if it fails or reads marked
/// elements. Declare all that it reads and writes, and then `run` it.
class MarkedWork : NonCopyable {
 public:
  /// `checks` says whether any of its kernels can report a data error.
  MarkedWork(Context& context, bool checks) : context_(context), checks_(checks) {}

  void reads(const Tensor& source) {
    if (!source.storage->marks().is_empty()) collect(source);
  }
  /// The tensor must outlive `run`. If it keeps some old elements, declare it as read too.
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
  /// Call after `run`. It throws the work's own error on the CPU, and any error that has reached
  /// memory which the user can read through a pointer.
  void raise_if_due() const;

  // These are for use while the work runs.
  /// The status word in which its kernels report. Null unless it checks.
  std::uint64_t* status() const { return status_; }
  /// Whether its results are already certain to be marked. It does not wait.
  bool has_failed() const {
    return reads_failed_input_ ||
           (status_ != nullptr && std::atomic_ref(*status_).load(std::memory_order_relaxed) != 0);
  }
  /// Whether the work behind some input has failed, or may yet fail.
  bool has_doubtful_input() const { return has_doubtful_input_; }
  /// Call after a wait. It throws any error so far, including one in the work's inputs.
  void raise_any();

 private:
  void collect(const Tensor& source);
  bool reuses_source_state();
  void start();
  void decide_on_host();
  void finish();
  void abandon();

  Context& context_;
  bool checks_;
  ErrorMarks::Clock began_at_ = ErrorMarks::now();
  bool reads_failed_input_ = false;  ///< an input is known to have failed
  bool has_doubtful_input_ = false;
  ErrorStates sources_;
  SmallVector<const Tensor*, 8> destinations_;
  std::vector<Tensor> crowded_;
  std::shared_ptr<ErrorState> state_;
  bool is_open_ = false;
  std::uint64_t* status_ = nullptr;
  std::uint64_t host_status_ = 0;
};

/// Throws the error that marks the elements, if any. The host must have waited for them.
WEFT_FOR_PARTS void raise_if_marked(const Tensor& tensor);
/// Like `raise_if_marked`, but it waits for the elements itself if their work is still pending.
WEFT_FOR_PARTS void wait_and_raise_if_marked(const Tensor& tensor);
/// Call when the elements have been overwritten from outside Weft.
WEFT_FOR_PARTS void clear_marks(const Tensor& tensor);

}  // namespace weft::detail
