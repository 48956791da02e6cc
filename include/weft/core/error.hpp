// The exceptions that Weft throws.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace weft {

/// The base of every exception from Weft.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
/// Shapes, axes or strides that do not fit the operation.
struct ShapeError : Error {
  using Error::Error;
};
/// An index outside an array.
struct IndexError : Error {
  using Error::Error;
};
/// A device that does not exist, or data on the wrong device.
struct PlaceError : Error {
  using Error::Error;
};
/// An allocation beyond the device's memory or limit.
struct OutOfMemory : Error {
  using Error::Error;
};
/// A GPU that has failed permanently. Every later use of it throws this again.
struct DeviceLost : Error {
  using Error::Error;
};
/// A matrix that cannot be factored.
struct LinalgError : Error {
  using Error::Error;
};
/// Code that cannot be recorded.
struct TraceError : Error {
  using Error::Error;
};
/// A file that cannot be read or written.
struct IoError : Error {
  using Error::Error;
};
/// A request that this machine, or Weft, does not support.
struct Unsupported : Error {
  using Error::Error;
};

}  // namespace weft
#pragma GCC visibility pop
