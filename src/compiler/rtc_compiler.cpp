// NVRTC and hipRTC, which have one interface under two prefixes.
#include <memory>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "base/toolkit.hpp"
#include "compiler/compiler.hpp"
#include "compiler/rtc_functions.hpp"

namespace weft::detail {
namespace {

struct RtcFunctions {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(member, nvidia, amd, parameters) int(*member) parameters = nullptr;
  WEFT_RTC_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

class RtcCompiler final : public Compiler {
 public:
  explicit RtcCompiler(Dialect dialect) : is_nvidia_(dialect == Dialect::cuda) {
    const SharedLibrary library =
        toolkit_library(is_nvidia_ ? Vendor::nvidia : Vendor::amd, ToolkitPart::compiler);
#define WEFT_BIND(member, nvidia, amd, parameters) \
  library.bind(call_.member, is_nvidia_ ? #nvidia : #amd);
    WEFT_RTC_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
    call_.version(&version_.first, &version_.second);
    // hipRTC's own number stays the same from release to release; its file's name does not.
    status_ = {text("{}.{} ({})", version_.first, version_.second, library.real_name()),
               library.path()};
  }

  const LibraryStatus& status() const override { return status_; }

  Output compile(const std::string& source, const Target& target) const override {
    std::vector<std::string> options = rtc_options(target);
    // These two only save time: one leaves out built-ins that no kernel uses, one a second cache.
    if (is_nvidia_ && version_ >= std::pair(12, 4)) options.emplace_back("--minimal");
    if (is_nvidia_ && version_ >= std::pair(12, 9)) options.emplace_back("--no-cache");
    std::vector<const char*> words;
    words.reserve(options.size());
    for (const std::string& option : options) words.push_back(option.c_str());

    void* program = nullptr;
    if (const int error =
            call_.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr)) {
      return {std::nullopt, text("creating the program gave error {}", error)};
    }
    const std::unique_ptr<void*, int (*)(void**)> owner(&program, call_.destroy);
    const auto fetch = [&](auto size_of, auto copy) {
      std::size_t size = 0;
      std::string bytes(size_of(program, &size) == 0 ? size : 0, '\0');
      return !bytes.empty() && copy(program, bytes.data()) == 0 ? bytes : std::string();
    };
    const int error = call_.compile(program, static_cast<int>(words.size()), words.data());
    std::string binary = error == 0 ? fetch(call_.binary_size, call_.binary) : "";
    if (!binary.empty()) return {std::move(binary), ""};
    const std::string log = fetch(call_.log_size, call_.log);
    if (is_nvidia_ && log.find("invalid value for --gpu-architecture") != std::string::npos) {
      throw Unsupported(text("NVRTC {} does not know the architecture {}.", status_.version,
                             target.architecture));
    }
    return {std::nullopt, text("error {} from {}: {}", error, status_.path, log.c_str())};
  }

 private:
  bool is_nvidia_;
  RtcFunctions call_;
  std::pair<int, int> version_;
  LibraryStatus status_;
};

}  // namespace

std::vector<std::string> rtc_options(const Target& target) {
  if (target.dialect == Dialect::cuda)
    return {"--gpu-architecture=" + target.architecture, "--fmad=false", "-w"};
  return {"--offload-arch=" + target.architecture,
          "-O3",
          "-ffp-contract=off",
          "-fno-strict-aliasing",
          "-w",
          "--hiprtc-no-builtin-header"};
}

const Compiler& rtc_compiler(Dialect dialect) {
  if (dialect == Dialect::cuda) return lasting([] { return new RtcCompiler(Dialect::cuda); });
  return lasting([] { return new RtcCompiler(Dialect::hip); });
}

}  // namespace weft::detail
