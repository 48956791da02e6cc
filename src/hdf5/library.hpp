// Calling HDF5's C library: its lock, its identifiers and its errors.
#pragma once

#include <hdf5.h>

#include <string>
#include <utility>

#include "io/hdf5_lock.hpp"

static_assert(H5_VERSION_GE(1, 10, 2), "weft::hdf5 needs HDF5 1.10.2 or later");

namespace weft::detail::h5 {

/// Every call of HDF5 is made within one. It holds the lock, and stops HDF5 from printing errors.
class Session {
 public:
  Session();
  ~Session();

 private:
  Hdf5Lock lock_;
  H5E_auto2_t old_handler_ = nullptr;
  void* old_handler_data_ = nullptr;
};

/// Owns an identifier of any kind.
class Id {
 public:
  Id() = default;
  explicit Id(hid_t id) : id_(id) {}
  Id(Id&& other) noexcept : id_(other.release()) {}
  Id& operator=(Id other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (is_valid()) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  bool is_valid() const { return id_ >= 0; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// The innermost message of the call that has just failed. Any other call erases it.
std::string last_failure();

/// What the user asked for. It turns HDF5's results into IoErrors that say so.
struct Task {
  /// Such as "load".
  const char* verb;
  /// Such as `"u" in "run.h5"`.
  std::string label;

  template <class Result>
  Result check(Result result) const {
    if (result < 0) fail();
    return result;
  }
  Id own(hid_t id) const { return Id(check(id)); }

  [[noreturn]] void fail() const { fail(last_failure()); }
  [[noreturn]] void fail(const std::string& failure) const;
  [[noreturn]] void refuse(const std::string& cause) const;
};

/// For the object of that name, or, if the name is empty, the file.
Task task_for(const char* verb, const std::string& path, const std::string& name);

}  // namespace weft::detail::h5
