// The memory behind arrays and views, and the two ways to touch it: from a stream or from the host.
#pragma once

#include "device/runtime/context.hpp"
#include "device/runtime/marks.hpp"
#include "device/runtime/versions.hpp"
#include "device/runtime/write_locks.hpp"
#include "support/for_parts.hpp"
#include "support/fork.hpp"
#include "weft/core/tensor.hpp"

namespace weft::detail {

/// An external resource that must live as long as a storage does.
class Keeper {
 public:
  virtual ~Keeper() = default;
};

class Storage {
 public:
  /// Identifies a storage that a trace made, which has no memory. The trace keeps all its state.
  struct Traced {
    std::uint64_t level = 0;  ///< 0 for a real storage
    std::size_t cell = 0;
    std::size_t number = 0;  ///< tells apart the storages that share a cell
  };
  /// A dense array that contains all views of the storage. A trace that captures it takes all of
  /// this.
  struct Form {
    bool is_known = false;
    std::byte* address = nullptr;
    Type type = Type::u8;
    Shape shape = {};
  };

  Storage(Place place, Traced traced)
      : context_(context_of(place.device)), place_(place), traced_(traced) {}
  /// Allocates from the pool.
  WEFT_FOR_PARTS Storage(Place place, std::size_t bytes, Holder holder = Holder::array);
  /// Stands for memory that the caller owns.
  explicit Storage(Place place)
      : context_(context_of(place.device)), place_(place), borrowed_(true) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  WEFT_FOR_PARTS ~Storage();

  Context& context() const { return context_; }
  Place place() const { return place_; }
  std::byte* address() const { return block_.address; }
  std::size_t capacity() const { return block_.bytes; }
  bool is_borrowed() const { return borrowed_; }
  /// Whether the elements lie in the host's memory, and stay there.
  bool is_on_host() const { return place_.device.is_cpu() || place_.memory == Memory::pinned; }

  bool is_reached_by_host() const { return is_on_host() || place_.memory == Memory::unified; }

  const Traced& traced() const { return traced_; }
  const Form& form() const { return form_; }
  void set_form(std::byte* address, Type type, const Shape& shape) {
    form_ = {true, address, type, shape};
  }
  /// Changes whenever the storage passes to another Array, so that a frozen trace can tell that a
  /// captured Array now has other memory.
  std::uintptr_t holder() const { return array_.load(std::memory_order_relaxed); }
  void pass_to(const void* array) noexcept;
  void take_from(const void* array) noexcept;

  /// The number of live Views, and of exports through DLPack.
  std::atomic<int> views = 0;
  /// The user was given a pointer to its elements.
  std::atomic<bool> is_exposed = false;

  /// It is dropped once the work that Weft queued on the storage is done.
  std::unique_ptr<Keeper> keeper;

  Versions& versions() { return versions_; }
  ErrorMarks& marks() { return marks_; }
  Writers& writers() { return writers_; }
  /// Whether the tensor, which is of this storage, leaves some of its elements out.
  bool has_more_than(const Tensor& tensor) const;
  WEFT_FOR_PARTS void note_write(const Tensor& tensor);

  /// Waits until the host may read or write it.
  WEFT_FOR_PARTS void wait_for_host(Intent intent);
  /// Waits only for the work that Weft itself queued.
  void wait_for_streams(Intent intent);
  /// Waits for all work that Weft queued on it, and ignores errors.
  void settle() noexcept;

 private:
  friend class Submission;

  std::vector<std::shared_ptr<Queue>> blockers(Intent intent) const;

  Context& context_;
  Place place_;
  bool borrowed_ = false;
  Holder holder_ = Holder::array;
  Block block_;
  Traced traced_;
  Form form_;
  std::atomic<std::uintptr_t> array_ = 0;
  std::uintptr_t releases_ = 0;
  Versions versions_;
  ErrorMarks marks_;
  Writers writers_;
};

/// One piece of work on the current stream. Name each storage that it uses, then call the driver.
class Submission {
 public:
  explicit Submission(Context& context);

  void use(Storage& storage, Intent intent) { note(storage, intent, ticket_); }
  /// For work that the user queues later, by native calls.
  void expose(Storage& storage, Intent intent) {
    queue_.flush_locked();
    note(storage, intent, open_ticket);
  }
  Context& context() const { return context_; }
  /// It first sends any work that was held back, which may wait for a compiler.
  NativeStream stream() const { return recorder_ ? *recorder_ : queue_.flush_locked(); }
  std::uint32_t stream_number() const { return queue_.number(); }

  // See `Queue::HeldWork`.
  bool is_held_back() const { return queue_.is_held_back(); }
  bool may_hold_back() const { return queue_.may_hold_back() && !is_seen_outside_ && !recorder_; }
  void hold_back(std::function<void(NativeStream)> send, std::function<bool()> is_ready) const {
    queue_.hold_back({std::move(send), std::move(is_ready)});
  }
  /// Calls `send` with the stream, now or after the work that is held back.
  template <class Send>
  void queue(const Send& send) const {
    if (is_held_back() && may_hold_back()) [[unlikely]]
      hold_back(send, {});
    else send(stream());
  }

  /// Calls `body` while `stream()` is a capturing stream, to build a command graph that this
  /// submission then runs.
  void divert(NativeStream recorder, const std::function<void()>& body);

 private:
  void note(Storage& storage, Intent intent, Ticket ticket) {
    if (!lock_) return;
    storage.block_.usage.add(queue_, ticket, intent);
    if (storage.is_exposed || storage.is_borrowed()) is_seen_outside_ = true;
  }

  Context& context_;
  Queue& queue_;
  std::optional<NativeStream> recorder_;
  /// Whether other code has a pointer to its memory, and so may wait for it by the vendor's calls.
  bool is_seen_outside_ = false;
  std::unique_lock<Mutex> lock_;  ///< not taken on the CPU, where no work is ever pending
  Ticket ticket_ = 0;
};

/// New dense elements, not initialised. The shape has been checked.
WEFT_FOR_PARTS Tensor allocate_dense(Type type, const Shape& shape, Place place);
/// Host memory that outlives the statement.
Tensor borrow_host(const void* address, Layout layout);

}  // namespace weft::detail
