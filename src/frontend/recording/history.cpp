// Follows a function from one recording to the next.
#include "frontend/recording/history.hpp"

#include <algorithm>
#include <atomic>

#include "graph/key_writer.hpp"
#include "support/lru_cache.hpp"
#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// Later recordings get only the brief check. Otherwise a function whose structure keeps changing
/// would spend most of its time in checks.
constexpr std::size_t max_thorough_checks = 16;
/// Matches the capacity of the caches of compiled functions, so that a cached one is rarely
/// rechecked.
constexpr std::size_t max_verdicts = 1024;
/// A function whose specialization is evicted must find out again which of its literals vary.
constexpr std::size_t max_specializations = 4096;
constexpr std::size_t max_specialization_bytes = 64 << 20;

std::atomic<std::uint64_t> function_count = 0;

/// By origin and structure.
LruCache<Hash, const Specialization>& specializations() {
  return immortal([] {
    return new LruCache<Hash, const Specialization>(max_specializations, max_specialization_bytes);
  });
}

bool serves(const Specialization& known, const LiteralTable& literals) {
  for (std::size_t i = 0; i < literals.size(); ++i) {
    if (!known.varies[i] && !std::ranges::equal(known.literals[i], literals[i])) return false;
  }
  return true;
}

std::shared_ptr<const Specialization> specialized(const Hash& structure,
                                                  const LiteralTable& literals,
                                                  const Specialization* known) {
  Specialization made{std::vector<bool>(literals.size()), literals, {}};
  KeyWriter key;
  key.add_hash(structure);
  for (std::size_t i = 0; i < literals.size(); ++i) {
    made.varies[i] = known != nullptr &&
                     (known->varies[i] || !std::ranges::equal(known->literals[i], literals[i]));
    key.add(made.varies[i]);
    if (!made.varies[i]) key.add_hash(hash_words(literals[i]));
  }
  made.key = key.hash();
  return std::make_shared<const Specialization>(std::move(made));
}

}  // namespace

Hash origin_of(const void* type, const char* file, int line) {
  KeyWriter writer;
  writer.add(reinterpret_cast<std::intptr_t>(type), reinterpret_cast<std::intptr_t>(file), line);
  return writer.hash();
}

History::History(Subject subject, const Hash& origin)
    : subject_(std::move(subject)), origin_(origin), number_(++function_count) {}

std::shared_ptr<const Specialization> History::follow(RecordOnce record, bool is_repeat) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const BodyTypes> bodies = bodies_;
  const bool is_warm = !verdicts_.empty();
  lock.unlock();
  HostStateCheck check(subject_, record);
  const Fingerprint& now = check.record(is_repeat ? nullptr : bodies.get(), is_repeat || is_warm);

  const Hash both[] = {origin_, now.structure};
  const Hash structure = hash_bytes(both, sizeof both);
  const std::shared_ptr<const Specialization> known = specializations().find(structure);
  auto fitting = known && serves(*known, now.literals)
                     ? known
                     : specialized(structure, now.literals, known.get());
  if (is_repeat) return fitting;
  verify(check, fitting->key, fitting != known);
  if (fitting != known)
    specializations().replace(structure, fitting, 2 * fitting->literals.words().size_bytes());
  return fitting;
}

// A body that has run once may have set a flag permanently, so that a second check would pass. Such
// a refusal is therefore remembered.
void History::verify(HostStateCheck& check, const Hash& key, bool is_novel) {
  const bool has_new_bodies = check.has_met_new_bodies();
  std::unique_lock lock(mutex_);
  if (const auto verdict = verdicts_.find(key); verdict != verdicts_.end()) {
    if (verdict->second) throw TraceError(*verdict->second);
    if (!has_new_bodies) return;
  }
  using Effort = HostStateCheck::Effort;
  const bool is_thorough = is_novel && verdicts_.size() < max_thorough_checks;
  lock.unlock();

  std::optional<std::string> refusal;
  try {
    check.verify(is_thorough ? Effort::thorough : Effort::brief);
  } catch (const TraceError& error) {
    if (!check.has_seen_lasting_change()) throw;
    refusal = error.what();
  }
  lock.lock();
  if (verdicts_.size() == max_verdicts) verdicts_.erase(verdicts_.begin());
  verdicts_[key] = refusal;
  if (refusal) throw TraceError(*refusal);
  if (!has_new_bodies) return;
  auto all = std::make_shared<BodyTypes>(check.bodies());
  all->insert(bodies_->begin(), bodies_->end());
  bodies_ = std::move(all);
}

}  // namespace weft::detail
