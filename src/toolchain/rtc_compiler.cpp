// NVRTC and hipRTC, which have one interface under two prefixes.
#include <memory>

#include "support/fork.hpp"
#include "support/text.hpp"
#include "support/toolkit.hpp"
#include "toolchain/comgr.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/rtc_functions.hpp"

namespace weft::detail {
namespace {

class RtcLibrary {
 public:
  explicit RtcLibrary(Vendor vendor) : file_(toolkit_library(vendor, ToolkitPart::compiler)) {
#define WEFT_BIND(member, nvidia_name, amd_name, parameters) \
  file_.bind(member##_, vendor == Vendor::nvidia ? #nvidia_name : #amd_name);
    WEFT_RTC_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
  }

  const SharedLibrary& file() const { return file_; }

  std::pair<int, int> version() const {
    std::pair<int, int> numbers;
    version_(&numbers.first, &numbers.second);
    return numbers;
  }

  /// `details` distinguishes releases that share a version number.
  LibraryStatus status(const std::string& details) const {
    const auto [major, minor] = version();
    return {text("{}.{} ({})", major, minor, details), file_.path()};
  }

  /// Makes the library load its dependencies.
  void warm_up() const {
    void* program = nullptr;
    if (create_(&program, "\n", "kernel.cu", 0, nullptr, nullptr) == 0) destroy_(&program);
  }

  Compiler::Output compile(const std::string& source,
                           const std::vector<std::string>& options) const {
    std::vector<const char*> words;
    words.reserve(options.size());
    for (const std::string& option : options) words.push_back(option.c_str());

    void* program = nullptr;
    if (const int error = create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr))
      return {std::nullopt, text("creating the program gave error {}", error)};
    const std::unique_ptr<void*, int (*)(void**)> owner(&program, destroy_);
    const auto fetch = [&](auto size_of, auto copy) {
      std::size_t size = 0;
      std::string bytes(size_of(program, &size) == 0 ? size : 0, '\0');
      return !bytes.empty() && copy(program, bytes.data()) == 0 ? bytes : std::string();
    };
    const int error = compile_(program, static_cast<int>(words.size()), words.data());
    std::string binary = error == 0 ? fetch(binary_size_, binary_) : "";
    const std::string log = fetch(log_size_, log_);
    if (!binary.empty()) return {std::move(binary), log};
    return {std::nullopt, text("error {} from {}: {}", error, file_.path(), log.c_str())};
  }

 private:
  SharedLibrary file_;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(member, nvidia, amd, parameters) int(*member##_) parameters = nullptr;
  WEFT_RTC_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

bool mentions(const Compiler::Output& output, std::string_view words) {
  return output.log.find(words) != std::string::npos;
}

class Nvrtc final : public Compiler {
 public:
  const LibraryStatus& status() const override { return status_; }

  Output compile(const std::string& source, const Target& target) const override {
    std::vector<std::string> options = rtc_options(target);
    // These only save time, by skipping built-ins that no kernel uses and NVRTC's own cache.
    if (library_.version() >= std::pair(12, 4)) options.emplace_back("--minimal");
    if (library_.version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
    Output output = library_.compile(source, options);
    if (mentions(output, "invalid value for --gpu-architecture")) {
      throw Unsupported(text("NVRTC {} does not know the architecture {}.", status_.version,
                             target.architecture));
    }
    return output;
  }

 private:
  RtcLibrary library_{Vendor::nvidia};
  LibraryStatus status_ = library_.status(library_.file().real_name());
};

class Hiprtc final : public Compiler {
 public:
  Hiprtc() {
    library_.warm_up();
    comgr_ = Comgr::loaded_by(library_.file());
    // hipRTC's version number is the same in many releases, so the files identify the release.
    status_ = library_.status(library_.file().real_name() +
                              (comgr_ ? ", " + comgr_->version() : std::string()));
  }

  const LibraryStatus& status() const override { return status_; }

  Output compile(const std::string& source, const Target& target) const override {
    // hipRTC compiles one program at a time anyway, and ROCm 6.3's can crash in a thread that waits
    // for its lock.
    const std::lock_guard lock(mutex_);
    check_architecture(target.architecture);
    Output output = compile_without_header(source, rtc_options(target));
    // Comgr lists the generic architectures even if it was built without their math library, and
    // may then report success.
    if (mentions(output, "cannot find ROCm device library for gfx")) {
      throw Unsupported(text("hipRTC {} has no math library for the architecture {}.",
                             status_.version, target.architecture));
    }
    return output;
  }

 private:
  /// hipRTC crashes when it is given an unknown architecture.
  void check_architecture(const std::string& architecture) const {
    if (!comgr_ || comgr_->knows(architecture)) return;
    const std::string processor = architecture.substr(0, architecture.find(':'));
    throw Unsupported(text(
        "hipRTC {} does not know the architecture {}. {}", status_.version, architecture,
        comgr_->knows(processor)
            ? text("{} lacks one of those features.", processor)
            : text("A newer ROCm may; this one knows {}.", join(comgr_->architectures(), " "))));
  }

  /// No kernel needs hipRTC's header, and leaving it out saves time. ROCm 6.0 to 6.2 lack the
  /// option, and AMD's source calls it temporary, so it is tried instead of chosen by version.
  Output compile_without_header(const std::string& source, std::vector<std::string> options) const {
    constexpr const char* no_header = "--hiprtc-no-builtin-header";
    if (!insists_on_header_) {
      options.emplace_back(no_header);
      Output output = library_.compile(source, options);
      if (!mentions(output, no_header)) return output;
      insists_on_header_ = true;
      options.pop_back();
    }
    return library_.compile(source, options);
  }

  RtcLibrary library_{Vendor::amd};
  std::optional<Comgr> comgr_;
  LibraryStatus status_;
  mutable Mutex mutex_;
  mutable bool insists_on_header_ = false;
};

}  // namespace

std::vector<std::string> rtc_options(const Target& target) {
  if (target.dialect == Dialect::cuda)
    return {"--gpu-architecture=" + target.architecture, "--fmad=false", "-w"};
  // Without `-nogpuinc`, ROCm 7's clang looks on disk for HIP's headers.
  std::vector<std::string> options = {"--offload-arch=" + target.architecture,
                                      "-O3",
                                      "-ffp-contract=off",
                                      "-fno-strict-aliasing",
                                      "-w",
                                      "-nogpuinc"};
  // Earlier code object versions cannot name a generic architecture, and LLVM would abort.
  if (target.architecture.find("-generic") != std::string::npos)
    options.emplace_back("-mcode-object-version=6");
  return options;
}

const Compiler& rtc_compiler(Dialect dialect) {
  if (dialect == Dialect::cuda) return immortal([] { return new Nvrtc; });
  return immortal([] { return new Hiprtc; });
}

}  // namespace weft::detail
