// What a device's kernels print.
#include "device/runtime/print_buffer.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/reports.hpp"
#include "device/runtime/context.hpp"
#include "support/text.hpp"

namespace weft::detail {

namespace {

/// On the CPU a launch ends before its statement does, so each thread can have its own buffer.
thread_local std::uint64_t* thread_words = nullptr;

struct ThreadWordsOwner {
  ~ThreadWordsOwner() { delete[] std::exchange(thread_words, nullptr); }
};

}  // namespace

std::uint64_t* PrintBuffer::words() {
  if (context_.device().is_cpu()) {
    thread_local const ThreadWordsOwner owner;
    if (thread_words == nullptr) thread_words = new std::uint64_t[report_words]();
    return thread_words;
  }
  if (std::uint64_t* known = words_.load(std::memory_order_acquire)) return known;
  const std::lock_guard lock(mutex_);
  if (words_ == nullptr) {
    auto* fresh = static_cast<std::uint64_t*>(
        context_.driver().allocate(report_words * sizeof(std::uint64_t), Memory::pinned));
    if (fresh == nullptr) throw OutOfMemory("cannot pin the memory in which kernels print.");
    std::fill_n(fresh, report_words, 0);
    words_ = fresh;
    deliver_at_exit();
  }
  return words_;
}

void PrintBuffer::deliver_at_exit() {
  struct Open {
    Mutex mutex;
    std::vector<PrintBuffer*> print_buffers;
  };
  const auto deliver_last = [] {
    Open& open = immortal_in_this_process<Open>();
    std::unique_lock lock(open.mutex);
    if (open.print_buffers.empty()) return;
    PrintBuffer& last = *open.print_buffers.back();
    open.print_buffers.pop_back();
    lock.unlock();
    try {
      last.context_.finish_all();
      last.deliver_own();
    } catch (const Error& error) {
      std::fprintf(stderr, "weft: what kernels printed is lost: %s\n", error.what());
    }
  };
  Open& open = immortal_in_this_process<Open>();
  const std::lock_guard lock(open.mutex);
  open.print_buffers.push_back(this);
  std::atexit(deliver_last);
}

std::shared_lock<SharedMutex> PrintBuffer::hold_open() {
  if (context_.device().is_cpu()) return {};
  return std::shared_lock(launches_);
}

std::set<PrintBuffer*> PrintBuffer::sources() {
  const std::lock_guard lock(mutex_);
  return sources_;
}

void PrintBuffer::follow(PrintBuffer& source) {
  std::set<PrintBuffer*> added = source.sources();
  added.insert(&source);
  const std::lock_guard lock(mutex_);
  sources_.merge(added);
  has_sources_ = true;
}

void PrintBuffer::deliver() {
  if (has_sources_) {
    for (PrintBuffer* source : sources()) {
      try {
        source->deliver_own();
      } catch (const DeviceLost&) {
        // Copies from the lost device may not have arrived. Report that once, as this device works.
        const std::lock_guard lock(mutex_);
        sources_.erase(source);
        throw;
      }
    }
  }
  deliver_own();
}

void PrintBuffer::deliver_own() {
  context_.driver().check_alive();
  std::uint64_t* words =
      context_.device().is_cpu() ? thread_words : words_.load(std::memory_order_acquire);
  if (words == nullptr || std::atomic_ref(words[printed_word]) == 0) return;
  // Kernels on other streams may still be printing. Wait for them, and let no others start.
  const std::unique_lock quiet(launches_);
  context_.finish_all();
  constexpr std::uint64_t room = report_words - first_print_word;
  const std::uint64_t asked = std::atomic_ref(words[printed_word]).exchange(0);
  const std::span printed(words + first_print_word, std::min(asked, room));
  const std::string lines =
      printed_text(printed) + (asked > room ? "[print: more lines were dropped]\n" : "");
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
  std::ranges::fill(printed, 0);
}

}  // namespace weft::detail
