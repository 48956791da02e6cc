// The compiled forms of all users' kernels, in one bounded cache.
#include "frontend/kernels/kernel_cache.hpp"

#include "exec/code_cache.hpp"
#include "frontend/kernels/kernel_recording.hpp"
#include "frontend/recording/history.hpp"
#include "graph/key_writer.hpp"
#include "kernel/lowering.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// The latest recording of a kernel.
struct Taped {
  const Fingerprint& record(const KernelCall& call, const KernelForm& form, const Target& target,
                            Trial& trial) {
    tape = KernelRecording(form, target.subgroup_width, trial).record(call.body);
    return fingerprint = {tape.structure_from({}), tape.literals};
  }

  KernelTape tape;
  Fingerprint fingerprint;
};

struct CachedKernel {
  std::size_t bytes() const {
    return kernel.bytes() +
           (recorded ? recorded->tape.entries.size() * sizeof(KernelTape::Entry) : 0);
  }

  CompiledKernel kernel;
  Fingerprint fingerprint;                 ///< of the recording that it was made from
  std::optional<RecordedKernel> recorded;  ///< for a traced launch
};

std::shared_ptr<const RecordedKernel> recorded_in(
    const std::shared_ptr<const CachedKernel>& cached) {
  return {cached, cached->recorded ? &*cached->recorded : nullptr};
}

class KernelFinder {
 public:
  KernelFinder(const KernelCall& call, const KernelForm& form, Device device, Trial* outer)
      : call_(call),
        form_(form),
        history_(*call.identity.history),
        context_(context_of(device)),
        target_(context_.driver().info().target),
        outer_(outer) {}

  FoundKernel following() {
    const std::shared_ptr<const Specialization> specialization =
        history_.follow([&](Trial& trial) -> const Fingerprint& { return record(trial); },
                        outer_ != nullptr && !outer_->is_observed());
    const Hash key = key_with(specialization->key);
    std::shared_ptr<const CachedKernel> cached = CodeCache<CachedKernel>::find(key);
    if (!cached) cached = compile(key, specialization->varies);
    return {{cached, &cached->kernel},
            std::make_shared<const Fingerprint>(std::move(taped_.fingerprint)),
            key,
            recorded_in(cached)};
  }

  FoundKernel frozen(int derivatives) {
    KeyWriter writer;
    writer.add(history_.number(), reinterpret_cast<std::uintptr_t>(call_.signature));
    writer.add(derivatives);
    for (const KernelArgument& argument : call_.arguments) {
      if (argument.is_plain)
        writer.add_hash(hash_words(argument.scalar->as<node::Argument>()->bits));
    }
    const Hash key = key_with(writer.hash());
    std::shared_ptr<const CachedKernel> cached = CodeCache<CachedKernel>::find(key);
    if (!cached) {
      record_checked(history_.subject(),
                     [&](Trial& trial) -> const Fingerprint& { return record(trial); });
      cached = compile(key, {});
    } else if (checks_traces(context_.device())) {
      Trial trial(history_.subject());
      if (record(trial) != cached->fingerprint) {
        throw TraceError(
            text("{} records differently than it did before, and is frozen. Drop `frozen`, or for "
                 "a number that changes, pass it to launch as a Val.",
                 history_.subject().label));
      }
    }
    return {{cached, &cached->kernel}, {cached, &cached->fingerprint}, key, recorded_in(cached)};
  }

 private:
  const Fingerprint& record(Trial& trial) {
    const Fingerprint& made = taped_.record(call_, form_, target_, trial);
    if (outer_ != nullptr) outer_->operations += trial.operations;
    return made;
  }

  Hash key_with(const Hash& recording) const {
    KeyWriter writer;
    writer.add_hash(recording);
    writer.add(context_.device().backend(), context_.device().number(), outer_ != nullptr,
               form_.narrow, form_.rank);
    for (const ArgumentForm& it : form_.arguments)
      writer.add(it.type, it.rank, it.unit_step, it.alignment, it.path);
    if (form_.group) writer.add_list(*form_.group);
    return writer.hash();
  }

  std::shared_ptr<const CachedKernel> compile(const Hash& key, const std::vector<bool>& varies) {
    using Use = CompiledKernel::Use;
    std::optional<RecordedKernel> recorded;
    if (outer_ != nullptr) recorded = {taped_.tape, varies, form_, target_.subgroup_width};
    return CodeCache<CachedKernel>::emplace(
        key, CachedKernel{CompiledKernel(lower_kernel(taped_.tape, varies, form_, target_), call_,
                                         context_, outer_ != nullptr ? Use::describe : Use::launch),
                          taped_.fingerprint, std::move(recorded)});
  }

  const KernelCall& call_;
  const KernelForm& form_;
  History& history_;
  Context& context_;
  const Target& target_;
  Trial* outer_;
  Taped taped_;
};

}  // namespace

FoundKernel find_kernel(const KernelCall& call, const KernelForm& form, Device device, Trial* outer,
                        int derivatives) {
  KernelFinder finder(call, form, device, outer);
  return call.identity.options.is_frozen ? finder.frozen(derivatives) : finder.following();
}

LoweredKernel lower_kernel(const KernelCall& call, const Target& target) {
  const KernelForm form = form_of(call);
  Taped taped;
  record_checked(call.identity.history->subject(), [&](Trial& trial) -> const Fingerprint& {
    return taped.record(call, form, target, trial);
  });
  return lower_kernel(taped.tape, {}, form, target);
}

bool checks_traces(Device device) {
  static const std::optional<int> chosen = integer_setting(Setting::check_traces);
  return chosen ? *chosen == 1 : device.backend() == Backend::sim;
}

}  // namespace weft::detail
