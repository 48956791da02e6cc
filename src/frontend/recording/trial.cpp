// The course of each block in a trial, its digests, and its refusals.
#include "frontend/recording/trial.hpp"

#include <algorithm>
#include <utility>

#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The fixed cost of recording and comparing an iteration, in operations. It stops an almost empty
/// body from being repeated too often.
constexpr std::int64_t iteration_overhead = 8;

std::uint64_t joined(std::uint64_t path, std::uint64_t step) {
  const std::uint64_t both[] = {path, step};
  return hash_bytes(both, sizeof both).low;
}

}  // namespace

std::string source_position(std::string_view file, int line) {
  return text("{}:{}", file.substr(file.rfind('/') + 1), line);
}

Trial::Trial(const Subject& subject) : Trial(subject, Plan()) {}

Trial::Inside::Inside(Trial& trial, const Block& block, int side, std::int64_t count)
    : trial_(trial) {
  const double runs = trial.current_.runs * static_cast<double>(std::max<std::int64_t>(count, 1));
  trial.outer_.push_back(std::exchange(trial.current_, {.path = block.path + side, .runs = runs}));
}

Trial::Inside::~Inside() {
  if (trial_.keeps_digests()) trial_.digests_[trial_.current_.path] = trial_.current_.digest;
  trial_.current_ = trial_.outer_.back();
  trial_.outer_.pop_back();
}

Trial::Block Trial::begin_block(const BlockSite& site) {
  Block block{site, outer_.size(), blocks_.size()};
  if (!is_observed()) return block;
  block.path = new_name();
  if (block.depth == plan_.depth && planned_blocks_ < plan_.end) {
    const bool is_opposite = (planned_blocks_++ & plan_.opposite_bits) != 0;
    block.course = (plan_.course == Course::most) != is_opposite ? Course::most : Course::least;
    is_altered_ = true;
  }
  return blocks_.emplace_back(block);
}

bool Trial::records(const Block& block, int side, std::uintptr_t body_type) {
  if (plan_.known_bodies == nullptr || plan_.known_bodies->contains(body_type))
    return block.course != (side == 0 ? Course::least : Course::most);
  is_altered_ = true;
  new_bodies_.insert(body_type);
  if (is_observed()) blocks_with_new_bodies_.push_back(block);
  return false;
}

std::int64_t Trial::iterations_for(const Block& loop, std::int64_t first_iteration) const {
  // Only the first iteration follows the plan, so a later one would differ around an altered block.
  if (!is_observed() || plan_.depth > loop.depth || loop.course == Course::least) return 1;
  if (loop.course == Course::usual) return 2;
  const std::int64_t affordable = plan_.max_operations / (first_iteration + iteration_overhead);
  const double wanted = std::max(current_.runs, static_cast<double>(plan_.min_iterations));
  const auto iterations =
      static_cast<std::int64_t>(std::min(wanted, static_cast<double>(affordable)));
  // An odd count reveals changes that two iterations undo, such as a swap.
  return std::max<std::int64_t>(iterations, 3) | 1;
}

void Trial::note(const Hash& statement) {
  if (!keeps_digests()) return;
  const Hash both[] = {current_.digest, statement};
  current_.digest = hash_bytes(both, sizeof both);
}

std::uint64_t Trial::new_name() {
  return keeps_digests() ? joined(current_.path, ++current_.names) : 0;
}

bool Trial::has_statements_of(const Trial& usual) const {
  const auto is_same = [&](const auto& body) {
    const auto other = usual.digests_.find(body.first);
    return other != usual.digests_.end() && other->second == body.second;
  };
  return current_.digest == usual.current_.digest && std::ranges::all_of(digests_, is_same);
}

bool Trial::has_memory_of(const Trial& usual) const {
  const auto holds_the_same = [&](const auto& window) {
    const auto other = usual.memory_digests.find(window.first);
    return other == usual.memory_digests.end() || other->second == window.second;
  };
  return std::ranges::all_of(memory_digests, holds_the_same);
}

std::string Trial::name_of(const Block& block) const {
  const BlockSite& site = block.site;
  if (site.file != nullptr)
    return text("the {} at {} in {}", site.name, source_position(site.file, site.line),
                subject_->label);
  const auto is_alike = [&](const Block& other) {
    return std::string_view(other.site.name) == site.name;
  };
  const auto before = std::count_if(
      blocks_.begin(), blocks_.begin() + std::min(block.number, blocks_.size()), is_alike);
  return text("{} number {} in {}", site.name, before + 1, subject_->label);
}

const char* Trial::cure() const {
  return subject_->language == Subject::Language::kernel
             ? "Keep what changes in a Val, or pass it as an argument and change it outside."
             : "Keep what changes in a 0-d Array, and swap Arrays of the state; or pass it as an "
               "argument and change it outside.";
}

void Trial::refuse(std::string message) {
  refusal_ = std::move(message);
  throw TraceError(refusal_);
}

void Trial::repeat_refusal() const {
  if (was_refused()) throw TraceError(refusal_);
}

void Trial::refuse_function() {
  std::vector<std::string> kinds;
  for (const Block& block : blocks_) {
    if (std::ranges::count(kinds, block.site.name) == 0) kinds.emplace_back(block.site.name);
  }
  refuse(text("Two recordings of {} differ, so it changes host state that it reads{}. {}",
              subject_->label,
              kinds.empty() ? "" : ", perhaps in the body of a " + join(kinds, " or "), cure()));
}

void Trial::refuse_iteration(const Block& loop, std::int64_t iteration) {
  refuse(
      text("The body of {} does something else on {}, as when it changes a plain value, a pointer "
           "or a container that it reads. {}",
           name_of(loop), iteration == 2 ? "a second iteration" : text("iteration {}", iteration),
           cure()));
}

void Trial::refuse_what_follows(const Block& block) {
  refuse(
      text("The body of {} changes a plain value, a pointer or a container that is read later. The "
           "host runs that body whatever the data. {}",
           name_of(block), cure()));
}

void Trial::refuse_host_memory() {
  refuse(text(
      "Memory is used both as an array and through a pointer in {}, and one of the two writes "
      "it. The array statements run only after the function has returned. Use the array alone, "
      "as in `buffer(0) = k`, or pass the value as an argument.",
      subject_->label));
}

}  // namespace weft::detail
