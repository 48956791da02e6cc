// A trial is one recording of a user's function, with a plan for which bodies to skip or repeat.
//
// A block is a branch or a loop that the device decides. The host runs its body whatever the data,
// so a recording is right only if running the body more or less often would change nothing else.
// A trial can skip or repeat bodies, and keeps a digest of each body so that two trials compare.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "support/hash.hpp"

namespace weft::detail {

/// The function that is recorded, as error messages name it.
struct Subject {
  enum class Language : std::uint8_t { arrays, kernel };

  std::string label;  ///< such as `the jit at heat.cpp:12`
  Language language;
};

/// Where a block was written. Array blocks take their state last, so they cannot know their line.
struct BlockSite {
  const char* name;
  bool is_loop;
  const char* file = nullptr;
  int line = 0;
};

/// `file.cpp:12`, without the folders.
std::string source_position(std::string_view file, int line);

/// Bodies of blocks, each known by its `Callback::type`.
using BodyTypes = std::set<std::uintptr_t>;

class Trial {
 public:
  enum class Course : std::uint8_t {
    usual,  ///< both sides of a branch, or two iterations of a loop
    least,  ///< only the second side, or as few iterations as the loop can make
    most,   ///< only the first side, or more iterations than usual
  };
  /// How closely a trace watches host memory that the function can also reach by a pointer.
  enum class MemoryCheck : std::uint8_t { quick, full, perturbing };

  struct Plan {
    bool keeps_digests = false;
    MemoryCheck memory = MemoryCheck::quick;
    /// If set, any other body is skipped, unless it is sure to run.
    const BodyTypes* known_bodies = nullptr;
    /// The blocks at this depth of nesting leave the usual course; the outermost have depth 0.
    std::optional<std::size_t> depth = {};
    Course course = Course::least;
    /// Blocks whose position at that depth has one of these bits set take the opposite course.
    std::size_t opposite_bits = 0;
    /// Blocks from this position on keep the usual course.
    std::size_t end = SIZE_MAX;
    /// On `Course::most`, a loop records as many iterations as one call runs, and at least
    /// `min_iterations`, within the limit of `max_operations`.
    std::int64_t min_iterations = 0;
    std::int64_t max_operations = 0;
  };

  struct Block {
    BlockSite site;
    std::size_t depth;
    std::size_t number;  ///< in `blocks()`
    std::uint64_t path = 0;
    Course course = Course::usual;
  };

  /// While it lasts, what is recorded belongs to one side of the block.
  class Inside {
   public:
    /// `count` is the loop's number of iterations, or 0 if the device decides it.
    Inside(Trial& trial, const Block& block, int side, std::int64_t count = 0);
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside();

   private:
    Trial& trial_;
  };

  /// While it lasts, nothing enters the digests, and each loop records one iteration.
  class Unobserved {
   public:
    explicit Unobserved(Trial& trial) : trial_(trial) { ++trial_.unobserved_; }
    Unobserved(const Unobserved&) = delete;
    Unobserved& operator=(const Unobserved&) = delete;
    ~Unobserved() { --trial_.unobserved_; }

   private:
    Trial& trial_;
  };

  Trial(const Subject& subject, const Plan& plan) : subject_(&subject), plan_(plan) {}
  /// The usual course throughout, with no digests.
  explicit Trial(const Subject& subject);

  const Plan& plan() const { return plan_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  /// Whether it has done anything that a usual recording would not.
  bool is_altered() const { return is_altered_; }
  void note_alteration() { is_altered_ = true; }

  Block begin_block(const BlockSite& site);
  /// Whether to run a body. Side 0 is the first body of a branch, or the body of a loop that may
  /// make no iteration.
  bool records(const Block& block, int side, std::uintptr_t body_type);
  /// The bodies that were skipped because they were unknown, and their blocks.
  const BodyTypes& new_bodies() const { return new_bodies_; }
  const std::vector<Block>& blocks_with_new_bodies() const { return blocks_with_new_bodies_; }
  /// How many iterations of the current loop to record, given the operations in its first.
  std::int64_t iterations_for(const Block& loop, std::int64_t first_iteration) const;
  /// Counts the operations that were recorded, which measure the cost of an iteration.
  std::int64_t operations = 0;

  bool is_observed() const { return unobserved_ == 0; }
  bool keeps_digests() const { return plan_.keeps_digests && is_observed(); }
  /// Adds a statement to the digest of the current body.
  void note(const Hash& statement);
  /// For a new variable or array: a name that does not depend on which bodies were skipped.
  std::uint64_t new_name();
  /// Whether each body that this trial recorded did the same in the other.
  bool has_statements_of(const Trial& usual) const;
  /// Whether the host memory that both watched held the same.
  bool has_memory_of(const Trial& usual) const;

  /// How many of the function's arrays are host memory that it could also reach by a pointer.
  int host_arrays = 0;
  /// A hash of each watched window of that memory, from when the function returned.
  std::unordered_map<Hash, Hash> memory_digests;

  /// Throws a TraceError. If the function catches it, `repeat_refusal` throws it again.
  [[noreturn]] void refuse(std::string message);
  bool was_refused() const { return !refusal_.empty(); }
  /// Call it after the function has returned.
  void repeat_refusal() const;
  // Each of these refuses one way of changing host state.
  [[noreturn]] void refuse_function();
  [[noreturn]] void refuse_iteration(const Block& loop, std::int64_t iteration);
  [[noreturn]] void refuse_what_follows(const Block& block);
  [[noreturn]] void refuse_host_memory();
  /// `the when at pairs.cpp:31 in the kernel at pairs.cpp:27`.
  std::string name_of(const Block& block) const;

 private:
  struct Body {
    std::uint64_t path = 0;
    Hash digest = {};
    std::uint64_t names = 0;
    double runs = 1;  ///< in one call, as far as the counts of the loops around it are known
  };

  const char* cure() const;

  const Subject* subject_;
  Plan plan_;
  std::vector<Block> blocks_;
  BodyTypes new_bodies_;
  std::vector<Block> blocks_with_new_bodies_;
  std::size_t planned_blocks_ = 0;  ///< met so far at the plan's depth
  Body current_;
  std::vector<Body> outer_;
  std::unordered_map<std::uint64_t, Hash> digests_;  ///< by path
  int unobserved_ = 0;
  bool is_altered_ = false;
  std::string refusal_;
};

}  // namespace weft::detail
