// Chooses the trials of a check, and finds the block to blame.
#include "trace/host_state_check.hpp"

#include <algorithm>
#include <new>

#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

using Course = Trial::Course;
using MemoryCheck = Trial::MemoryCheck;

/// What the loops at one depth may record in all. It keeps the check of a long loop near a second.
constexpr std::int64_t operations_for_loops = 500'000;
/// A time loop often counts its steps across calls, and acts on every hundredth or thousandth.
constexpr std::int64_t min_array_turns = 1000;
constexpr std::int64_t min_kernel_turns = 100;

std::vector<Trial::Block> blocks_at(const Trial& trial, std::size_t depth) {
  std::vector<Trial::Block> blocks = trial.blocks();
  std::erase_if(blocks, [&](const Trial::Block& block) { return block.depth != depth; });
  return blocks;
}

}  // namespace

bool HostStateCheck::Probe::agrees_with(const Trial& usual) const {
  return !has_thrown && trial.agrees_with(usual) &&
         (trial.plan().memory != MemoryCheck::perturbing ||
          trial.memory_digest == usual.memory_digest);
}

// An exception that only an altered course brings about shows a dependence on that course.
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

const Fingerprint& HostStateCheck::record(bool has_run) {
  if (!has_run) {
    Probe opening = probe({.keeps_digests = true, .memory = MemoryCheck::full, .depth = 0});
    if (!opening.trial.is_altered()) {
      first_ = std::move(opening.trial);
      return *latest_;
    }
    probes_.push_back(std::move(opening));
  }
  latest_ = &record_(first_.emplace(subject_));
  return *latest_;
}

void HostStateCheck::probe_blocks(std::size_t depth, Effort effort) {
  const std::vector<Trial::Block> blocks = blocks_at(*first_, depth);
  const bool is_thorough = effort == Effort::thorough;
  const Trial::Plan least{.keeps_digests = true, .depth = depth};
  if (depth > 0 || probes_.empty()) probes_.push_back(probe(least));

  Trial::Plan most = least;
  most.course = Course::most;
  if (is_thorough)
    most.min_turns =
        subject_.language == Subject::Language::kernel ? min_kernel_turns : min_array_turns;
  const auto loops = std::ranges::count_if(blocks, &BlockSite::is_loop, &Trial::Block::site);
  most.max_operations = operations_for_loops / std::max<std::int64_t>(loops, 1);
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
  if (first_->uses_host_memory)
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
  if (!passes({.keeps_digests = true})) usual.refuse_function();
  std::ranges::reverse(probes_);
  for (const Probe& failed : probes_) {
    if (failed.agrees_with(usual)) continue;
    Trial::Plan plan = failed.trial.plan();
    if (!plan.depth) usual.refuse_host_memory();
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
  check.record(false);
  check.verify(HostStateCheck::Effort::thorough);
}

}  // namespace weft::detail
