// A least-recently-used cache, bounded in entries and in bytes.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "support/fork.hpp"

namespace weft::detail {

/// Thread-safe. Values are shared, so one that is in use outlives its eviction.
template <class Key, class Value>
class LruCache {
 public:
  struct Figures {
    std::size_t entries;
    std::size_t bytes;

    std::size_t max_entries;
    std::size_t max_bytes;
  };

  LruCache(std::size_t max_entries, std::size_t max_bytes)
      : max_entries_(max_entries), max_bytes_(max_bytes) {}

  std::shared_ptr<Value> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Does nothing if the key is present, so the first value wins when threads race to make it.
  void insert(const Key& key, std::shared_ptr<Value> value, std::size_t bytes) {
    Evicted evicted;
    const std::lock_guard lock(mutex_);
    if (bytes > max_bytes_ || index_.contains(key)) return;
    entries_.push_front({key, std::move(value), bytes});
    index_.emplace(key, entries_.begin());
    bytes_ += bytes;
    trim(evicted);
  }

  void replace(const Key& key, std::shared_ptr<Value> value, std::size_t bytes) {
    erase_if([&](const Key& other, const Value& /*value*/) { return other == key; });
    insert(key, std::move(value), bytes);
  }

  void set_limits(std::size_t max_entries, std::size_t max_bytes) {
    Evicted evicted;
    const std::lock_guard lock(mutex_);
    max_entries_ = max_entries;
    max_bytes_ = max_bytes;
    trim(evicted);
  }

  template <class Test>
  void erase_if(const Test& test) {
    Evicted evicted;
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (test(entry->key, *entry->value)) evict(entry, evicted);
    }
  }

  /// Evicts the oldest value that is not in use. Returns false if there is none.
  bool drop_oldest() {
    Evicted evicted;
    const std::lock_guard lock(mutex_);
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      if ((--entry)->value.use_count() > 1) continue;
      evict(entry, evicted);
      return true;
    }
    return false;
  }

  Figures figures() {
    const std::lock_guard lock(mutex_);
    return {entries_.size(), bytes_, max_entries_, max_bytes_};
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<Value> value;
    std::size_t bytes;
  };
  /// Evicted entries are destroyed after the lock is released, as that may wait for a device.
  using Evicted = std::list<Entry>;

  void trim(Evicted& evicted) {
    while (entries_.size() > max_entries_ || bytes_ > max_bytes_)
      evict(std::prev(entries_.end()), evicted);
  }

  void evict(typename std::list<Entry>::iterator entry, Evicted& evicted) {
    bytes_ -= entry->bytes;
    index_.erase(entry->key);
    evicted.splice(evicted.end(), entries_, entry);
  }

  std::size_t max_entries_;
  std::size_t max_bytes_;
  Mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<Key, typename std::list<Entry>::iterator> index_;
  std::size_t bytes_ = 0;
};

}  // namespace weft::detail
