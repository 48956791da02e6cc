// Chooses the trials of a check, and finds the block to blame.
#include "frontend/recording/host_state_check.hpp"

#include <algorithm>
#include <new>

#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

using Course = Trial::Course;
using MemoryCheck = Trial::MemoryCheck;

/// How many operations the loops at one depth may record in total. Higher limits catch counters
/// with longer periods, and delay the first call. A function that is created at each time step pays
/// for the brief check every time.
constexpr std::int64_t thorough_operations = 500'000;
constexpr std::int64_t brief_operations = 2'000;
/// A time loop often counts its steps across calls, and acts on every hundredth or thousandth.
constexpr std::int64_t thorough_iterations = 1000;

std::vector<Trial::Block> blocks_at(const Trial& trial, std::size_t depth) {
  std::vector<Trial::Block> blocks = trial.blocks();
  std::erase_if(blocks, [&](const Trial::Block& block) { return block.depth != depth; });
  return blocks;
}

const Trial::Block& same_block_in(const Trial& trial, const Trial::Block& block) {
  const auto found = std::ranges::find(trial.blocks(), block.path, &Trial::Block::path);
  return found != trial.blocks().end() ? *found : block;
}

}  // namespace

// If only an altered trial throws, the function depends on which bodies ran.
HostStateCheck::Probe HostStateCheck::probe(const Trial::Plan& plan) {
  Probe made{Trial(subject_, plan)};
  try {
    latest_ = &record_(made.trial);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    if (!made.trial.is_altered() || made.trial.was_refused()) throw;
    made.has_thrown = true;
  }
  return made;
}

const Fingerprint& HostStateCheck::record(const BodyTypes* known, bool is_warm) {
  if (is_warm) {
    Probe quick = probe({.known_bodies = known});
    if (!quick.trial.is_altered()) {
      first_ = std::move(quick.trial);
      return *latest_;
    }
  }
  // Each round runs the bodies that the previous round skipped, and so finds those nested in them.
  for (bodies_ = *known;;) {
    Probe round =
        probe({.keeps_digests = true, .memory = MemoryCheck::full, .known_bodies = &bodies_});
    if (!round.trial.is_altered()) {
      first_ = std::move(round.trial);
      return *latest_;
    }
    bodies_.insert(round.trial.new_bodies().begin(), round.trial.new_bodies().end());
    probes_.push_back(std::move(round));
  }
}

void HostStateCheck::probe_blocks(std::size_t depth, Effort effort) {
  const std::vector<Trial::Block> blocks = blocks_at(*first_, depth);
  const bool is_thorough = effort == Effort::thorough;
  const Trial::Plan least{.keeps_digests = true, .depth = depth};
  probes_.push_back(probe(least));

  Trial::Plan most = least;
  most.course = Course::most;
  most.min_iterations = is_thorough ? thorough_iterations : 0;
  const auto loops = std::ranges::count_if(blocks, &BlockSite::is_loop, &Trial::Block::site);
  most.max_operations =
      (is_thorough ? thorough_operations : brief_operations) / std::max<std::int64_t>(loops, 1);
  probes_.push_back(probe(most));

  // One block may undo what another does. Any two positions differ in some bit, so these trials
  // run each block without each other one.
  for (std::size_t bit = 1; is_thorough && bit < blocks.size(); bit *= 2) {
    for (const Course course : {Course::least, Course::most})
      probes_.push_back(
          probe({.keeps_digests = true, .depth = depth, .course = course, .opposite_bits = bit}));
  }
}

void HostStateCheck::verify(Effort effort) {
  const Fingerprint first = *latest_;
  for (std::size_t depth = 0; !blocks_at(*first_, depth).empty(); ++depth)
    probe_blocks(depth, effort);
  if (first_->host_arrays > 0)
    probes_.push_back(probe({.keeps_digests = true, .memory = MemoryCheck::perturbing}));

  Trial usual(subject_, {.keeps_digests = true, .memory = MemoryCheck::full});
  latest_ = &record_(usual);
  if (*latest_ != first) usual.refuse_function();
  if (!std::ranges::all_of(probes_, [&](const Probe& it) { return it.agrees_with(usual); }))
    refuse(usual);
}

// Repeats a failed trial with ever more blocks altered, until it fails again. Inner blocks come
// first, since skipping an outer one skips them too.
void HostStateCheck::refuse(Trial& usual) {
  const auto passes = [&](const Trial::Plan& plan) { return probe(plan).agrees_with(usual); };
  const Probe again = probe({.keeps_digests = true, .memory = MemoryCheck::full});
  if (!again.trial.has_statements_of(usual)) usual.refuse_function();
  if (!again.trial.has_memory_of(usual)) usual.refuse_host_memory();
  std::ranges::reverse(probes_);
  for (const Probe& failed : probes_) {
    if (failed.agrees_with(usual)) continue;
    Trial::Plan plan = failed.trial.plan();
    if (plan.memory == MemoryCheck::perturbing) usual.refuse_host_memory();
    if (plan.known_bodies != nullptr) {
      // This trial cannot be repeated, as its bodies have run since.
      has_seen_lasting_change_ = true;
      const std::vector<Trial::Block>& skipped = failed.trial.blocks_with_new_bodies();
      if (!skipped.empty() && skipped.front().number == skipped.back().number)
        usual.refuse_what_follows(same_block_in(usual, skipped.front()));
      continue;
    }
    plan.end = 0;
    if (!passes(plan)) continue;
    const std::vector<Trial::Block> blocks = blocks_at(usual, *plan.depth);
    for (const Trial::Block& block : blocks) {
      ++plan.end;
      if (!passes(plan)) usual.refuse_what_follows(block);
    }
  }
  usual.refuse_function();
}

void record_checked(const Subject& subject, RecordOnce record) {
  HostStateCheck check(subject, record);
  const BodyTypes none;
  check.record(&none, false);
  check.verify(HostStateCheck::Effort::thorough);
}

}  // namespace weft::detail
