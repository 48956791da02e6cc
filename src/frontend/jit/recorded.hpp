// A traced function, with where each of its parameters comes from and each of its results goes.
#pragma once

#include "frontend/jit/call_arguments.hpp"
#include "frontend/jit/trace.hpp"
#include "plan/bound_function.hpp"
#include "support/for_parts.hpp"

namespace weft::detail {

struct Recorded {
  /// A leaf of the arguments or of the result, or one of the captures.
  struct Location {
    enum class Among : std::uint8_t { arguments, results, captures, generators };

    Among among;
    std::size_t index;
    std::optional<int> word = {};  ///< of a Generator
  };
  struct Sink {
    Location location;
    /// Where to allocate the result. If there is no place, the location is written in place.
    std::optional<Place> place = {};
    /// The parts of a dense location that are written, or empty if all of it may be.
    std::vector<Window> parts = {};
  };
  /// After the call, the Array at `to` takes the storage of the argument `from`, or if there is
  /// none, the new memory of its sink.
  struct Rebinding {
    Location to;
    std::optional<std::size_t> from;
    Layout layout;  ///< the Array's, which differs from the source's after a reshape
  };

  Function function;  ///< as it was recorded, and not yet simplified
  Ports ports;
  std::vector<Location> sources;  ///< by parameter
  std::vector<Sink> sinks;        ///< by result

  /// The leaves of the result and of the replaced arguments, without elements. Sinks fill them in.
  Leaves results;
  std::vector<std::pair<std::size_t, Leaf>> emptied;
  std::shared_ptr<const void> builder;
  std::string plain_results;

  std::vector<Capture> captures;
  std::vector<CapturedGenerator> generators;
  std::vector<Watched> watched;
  std::vector<const void*> empty_arrays;  ///< as in `TraceRoot`
  std::vector<Rebinding> rebindings;
  std::vector<Location> swapped_by_copy;  ///< see `Cell::is_swapped_by_copy`
  std::vector<Device> devices;            ///< at least one
  bool needs_rerun = false;
  bool has_read_arguments = false;  ///< so it holds only for those elements

  Fingerprint fingerprint;
  // As in `FunctionFingerprint`.
  std::vector<std::pair<std::size_t, Formula>> constants;
  Hash kernel_code;
};

/// The parameters are the leaves of the arguments in order, and then the captures. The results are
/// the leaves of the function's own, then the arguments that changed, then the captures that did.
Recorded record(const CallArguments& arguments, Body body, Trial& trial, TraceTape* tape = nullptr,
                DerivedCache* derived = nullptr);
/// Also checks the function's use of host state.
WEFT_FOR_PARTS Recorded record_checked(const Subject& subject, const CallArguments& arguments,
                                       Body body);

/// Throws TraceError if the function changes something that it captures, or has read elements of
/// its arguments.
WEFT_FOR_PARTS void require_stateless(const Recorded& recorded, const char* operation);
/// The function simplified, with its captured arrays as constants.
Function with_constant_captures(const Recorded& recorded);

}  // namespace weft::detail
