// Types that only the library defines.
//
// The other headers give what they declare default visibility, which is what makes the shared
// library export it. These stand apart so that their members stay hidden.
#pragma once

namespace weft::detail {

class Storage;
struct Node;
struct StreamState;
struct EventState;
struct ProfileLog;
struct PlanState;
struct RaggedState;
/// A trace knows a captured Generator by this, which it keeps for life.
struct GeneratorState;
class History;
class TraceCache;
struct Tape;

namespace mpi {
class HaloExchange;
}  // namespace mpi

namespace xla {
class Engine;
class Compiled;
}  // namespace xla

}  // namespace weft::detail
