// Follows a function from one recording to the next.
#include "trace/history.hpp"

#include <algorithm>
#include <atomic>

#include "base/lru_cache.hpp"
#include "graph/key_writer.hpp"

namespace weft::detail {
namespace {

/// A function whose structure keeps changing would spend its time in thorough checks.
constexpr std::size_t max_thorough_checks = 16;
/// As many as the caches of compiled functions hold.
constexpr std::size_t max_checked = 1024;

std::atomic<std::uint64_t> function_count = 0;

/// By origin and structure.
LruCache<Hash, const Specialization>& specializations() {
  return lasting(
      [] { return new LruCache<Hash, const Specialization>(4096, std::size_t{64} << 20); });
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
  const auto checked_count = [&] {
    const std::lock_guard lock(mutex_);
    return checked_.size();
  }();
  HostStateCheck check(subject_, record);
  const Fingerprint& now = check.record(is_repeat || checked_count > 0);

  const Hash both[] = {origin_, now.structure};
  const Hash structure = hash_bytes(both, sizeof both);
  const std::shared_ptr<const Specialization> known = specializations().find(structure);
  auto fitting = known && serves(*known, now.literals)
                     ? known
                     : specialized(structure, now.literals, known.get());
  const auto has_passed = [&] {
    const std::lock_guard lock(mutex_);
    return checked_.contains(fitting->key);
  };
  if (is_repeat) return fitting;
  if (!has_passed()) {
    using Effort = HostStateCheck::Effort;
    check.verify(known || checked_count >= max_thorough_checks ? Effort::brief : Effort::thorough);
    const std::lock_guard lock(mutex_);
    if (checked_.size() == max_checked) checked_.erase(checked_.begin());
    checked_.insert(fitting->key);
  }
  if (fitting != known)
    specializations().replace(structure, fitting, 2 * fitting->literals.words().size_bytes());
  return fitting;
}

}  // namespace weft::detail
