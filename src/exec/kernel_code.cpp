// Decides when a kernel is compiled, and what its launches do until then.
#include "exec/kernel_code.hpp"

#include <filesystem>
#include <map>

#include "codegen/emit.hpp"
#include "device/driver/cpu/host.hpp"
#include "support/file.hpp"
#include "support/settings.hpp"
#include "support/tally.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

// These times are the interpreter's own estimates, which are the same in every run. So a second run
// wants no kernel that the first did not compile.

/// A kernel is compiled once it has been interpreted for this long. More would shorten the first
/// run, where a kernel takes 30 ms or more to compile, but each later run would pay it again.
constexpr std::int64_t compile_after = 1'000'000;
/// While the compiler works, the interpreter goes on until this total, and then waits for it.
constexpr std::int64_t wait_after = 4'000'000;
/// A kernel's first launch may take longer, so that the program reaches its other kernels, and they
/// are compiled together.
constexpr std::int64_t max_first_launch = 25'000'000;

enum class Interpreting : std::uint8_t { never, when_it_pays, when_possible };

Interpreting interpreting() {
  return static_cast<Interpreting>(integer_setting(Setting::interpret).value_or(1));
}

bool start_if_possible(CompileJob& job) try {
  job.start();
  return true;
} catch (const Unsupported&) {
  return false;
}

/// Compiles the kernel alone and at once. Saves its source and binary in `WEFT_DUMP`, if that is
/// set.
std::string compiled_alone(const ir::Kernel& kernel, const Target& target) {
  const std::string source = ir::emit(kernel, target);
  const std::optional<std::string> folder = setting(Setting::dump);
  if (!folder) return binary_for(source, target);
  std::error_code ignored;
  std::filesystem::create_directories(*folder, ignored);
  const std::string stem = text("{}/{}-{}.{}", *folder, kernel.name,
                                hash_text(source).hex().substr(0, 8), target.architecture);
  constexpr const char* extensions[] = {".c", ".cu", ".hip"};
  write_file(stem + extensions[static_cast<int>(target.dialect)], source);
  std::string binary = binary_for(source, target);
  write_file(stem + ".bin", binary);
  return binary;
}

/// Puts a simulated kernel through the real compilers of the architectures in `WEFT_CROSS_COMPILE`.
void cross_compile(const ir::Kernel& kernel) {
  for (const std::string& architecture : split(setting(Setting::cross_compile).value_or(""), ',')) {
    try {
      compiled_alone(kernel, gpu_target(architecture));
    } catch (const Unsupported& error) {
      throw Unsupported(text("WEFT_CROSS_COMPILE names {}: {}", architecture, error.what()));
    }
  }
}

/// Loads each bundle once for all of its kernels.
class LoadedBundles {
 public:
  explicit LoadedBundles(Context& context) : driver_(context.driver()) {}

  std::shared_ptr<Module> load(const Binary& binary) {
    const std::lock_guard lock(mutex_);
    if (const std::shared_ptr<Module> known = modules_[binary.bundle].lock())
      return known->sibling(binary.entry);
    std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Module> module = driver_.load(*binary.image, binary.entry);
    modules_[binary.bundle] = module;
    return module;
  }

 private:
  Driver& driver_;
  Mutex mutex_;
  std::map<std::string, std::weak_ptr<Module>> modules_;
};

}  // namespace

KernelCode::KernelCode(const ir::Kernel& kernel, Context& context) : context_(context) {
  const Target& target = context.driver().info().target;
  if (context.device().backend() == Backend::sim) cross_compile(kernel);
  if (setting(Setting::dump)) {
    const auto image = std::make_shared<const std::string>(compiled_alone(kernel, target));
    bytes_ = image->size();
    load({image, kernel.name});
    return;
  }
  std::string source = ir::emit(kernel, target);
  bytes_ = source.size();
  const bool may_interpret = context.device().is_cpu() && interpreting() != Interpreting::never;
  const auto translate = [&] {
    if (std::optional<interpreter::Program> program = interpreter::translate(kernel, target))
      unloaded_.program = std::make_shared<const interpreter::Program>(std::move(*program));
  };
  if (may_interpret && interpreting() == Interpreting::when_possible) translate();
  if (!unloaded_.program) {
    if (const std::optional<Binary> binary = cached_binary(source, kernel.name, target)) {
      load(*binary);
      return;
    }
    if (may_interpret) translate();
  }
  bytes_ += kernel.instructions.size() * sizeof(ir::Instruction);
  unloaded_.job = std::make_shared<CompileJob>(CompilerInput{kernel, std::move(source)}, target);
}

void KernelCode::prepare() {
  if (is_loaded()) return;
  if (const Unloaded parts = unloaded(); parts.job && !parts.program) parts.job->start();
}

KernelCode::Unloaded KernelCode::unloaded() {
  const std::lock_guard lock(mutex_);
  return unloaded_;
}

void KernelCode::load(const Binary& binary) {
  const std::lock_guard lock(mutex_);
  if (is_loaded()) return;
  module_ = binary.bundle.empty() ? context_.driver().load(*binary.image, binary.entry)
                                  : device_state<LoadedBundles>(context_).load(binary);
  unloaded_ = {};
  is_loaded_.store(true, std::memory_order_release);
}

void KernelCode::load_result() {
  if (const std::shared_ptr<CompileJob> job = unloaded().job) load(job->result());
}

bool KernelCode::is_compiled() {
  const std::shared_ptr<CompileJob> job = unloaded().job;
  return !job || job->is_done();
}

void KernelCode::expect_work(double nanoseconds) {
  if (is_loaded() || nanoseconds < compile_after || interpreting() == Interpreting::when_possible)
    return;
  if (const std::shared_ptr<CompileJob> job = unloaded().job) start_if_possible(*job);
}

void KernelCode::launch_unloaded(const Submission& work, const Launch& launch) {
  if (context_.device().is_cpu()) {
    const Unloaded parts = unloaded();
    if (parts.program && !parts.job->is_done() && interpreting() != Interpreting::never)
      return interpret(parts, launch);
  } else if (work.may_hold_back() && (work.is_held_back() || !is_compiled()) &&
             integer_setting(Setting::defer_launches) != 0) {
    const auto self = shared_from_this();
    return work.hold_back(
        [self, launch, arguments = std::vector(launch.arguments.begin(), launch.arguments.end())](
            NativeStream stream) mutable {
          self->context_.driver().launch(self->module(),
                                         {launch.groups, launch.group_size, arguments}, stream);
        },
        [self] { return self->is_compiled(); });
  }
  context_.driver().launch(module(), launch, work.stream());
}

void KernelCode::interpret(const Unloaded& parts, const Launch& launch) {
  const bool has_limits = interpreting() == Interpreting::when_it_pays;
  const std::int64_t before = interpreted_nanoseconds_;
  std::int64_t allowed = INT64_MAX;
  if (has_limits) allowed = parts.job->is_started() ? wait_after - before : max_first_launch;
  interpreter::Progress done;
  if (allowed > 0)
    done = interpreter::run(*parts.program, launch.arguments.data(), launch.groups, allowed);
  const std::int64_t total = interpreted_nanoseconds_ += done.nanoseconds;
  if (done.groups < launch.groups) {
    return static_cast<const HostModule&>(*module()).run(launch.arguments.data(), launch.groups,
                                                         done.groups);
  }
  tally.interpreted.fetch_add(1, std::memory_order_relaxed);
  if (!has_limits || total <= compile_after) return;
  // If there is no compiler, only a long launch is refused. Short ones are interpreted for ever, as
  // the cache may have been copied from a shorter run, which never compiled them.
  if (done.nanoseconds > compile_after) parts.job->start();
  else if (!start_if_possible(*parts.job)) interpreted_nanoseconds_ = 0;
}

}  // namespace weft::detail
