// Forward declarations of types that are defined inside the library.
//
// The other headers give their declarations default visibility, so that the shared library exports
// them. These types are declared here instead, so that their members stay hidden.
#pragma once

namespace weft::detail {

class Storage;
struct Node;
struct StreamState;
struct EventState;
struct ProfileLog;
struct PlanState;
struct RaggedState;
/// A trace identifies a captured Generator by the address of this state, which never changes.
struct GeneratorState;
class History;
class TraceCache;
struct ForwardPass;

namespace mpi {
class HaloExchange;
}  // namespace mpi

namespace xla {
class Engine;
class Compiled;
}  // namespace xla

}  // namespace weft::detail
