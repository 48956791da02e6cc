// The rewrite goes line by line. It changes no instruction's meaning, and what it does not know
// stops LLVM or the linker.
#include "retarget.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "../stand_in.hpp"

namespace stand_in {
namespace {

using boost::algorithm::replace_all;

constexpr std::pair<std::string_view, std::string_view> replacements[] = {
    // The host has one address space.
    {", addrspace(5)", ""},
    {" addrspace(1)", ""},
    {" addrspace(3)", ""},
    {" addrspace(4)", ""},
    {" addrspace(5)", ""},
    {"addrspacecast", "bitcast"},
    // AMD's intrinsics become the functions in runtime/intrinsics.cpp.
    {"@llvm.amdgcn.", "@amdgcn."},
    {" immarg", ""},
    // LLVM's x86 back end lacks the first, which changes no number. A card fuses the second.
    {"@llvm.canonicalize.", "@llvm.arithmetic.fence."},
    {"@llvm.fmuladd.", "@llvm.fma."},
    // An empty `asm` names a vector register.
    {R"("=v,0")", R"("=x,0")"},
};

/// The intrinsics at which items meet.
constexpr std::string_view meetings[] = {"@amdgcn.s.barrier",   "@amdgcn.wave.barrier",
                                         "@amdgcn.ds.bpermute", "@amdgcn.readlane.",
                                         "@amdgcn.ballot.",     "@amdgcn.mfma."};

bool has(std::string_view line, std::string_view part) { return line.find(part) != line.npos; }

/// Empty if the line lacks `before`.
std::string between(std::string_view line, std::string_view before, char after) {
  if (!has(line, before)) return "";
  line.remove_prefix(line.find(before) + before.size());
  return std::string(line.substr(0, line.find(after)));
}

class Retargeter {
 public:
  void add(std::string line) {
    if (line.starts_with("target ") || line.starts_with("@llvm.compiler.used")) return;
    // LLVM declares its own intrinsics, and two may come to have one name.
    if (line.starts_with("declare") && has(line, "@llvm.") && !has(line, "@llvm.amdgcn.")) return;
    if (line.starts_with("attributes ")) return add_attributes(line);
    if (line.starts_with("%struct.Arguments = ")) members_ = between(line, "{ ", '}');
    if (line.starts_with("define") && has(line, " amdgpu_kernel ")) {
      name_ = between(line, "@", '(');
      attributes_ = between(line, " #", ' ');
      line = "define internal void @entry" + line.substr(line.find('('));
    }
    if (line.starts_with('@') && has(line, " addrspace(3) global "))
      replace_all(line, ", align ", R"(, section "local_memory", align )");
    for (const auto& [from, to] : replacements) replace_all(line, from, to);
    if (line.starts_with(' ')) number_meeting(line);
    (text_ += line) += '\n';
  }

  std::string finish(const std::string& architecture) const {
    REQUIRE(!name_.empty() && !max_group_size_.empty() && !wave_size_.empty());
    const std::string offsets = pointer_offsets();
    return fmt::format(
        R"({}
@name = private constant [{} x i8] c"{}\00"
@architecture = private constant [{} x i8] c"{}\00"
@pointer_offsets = private constant [{} x i64] [{}i64 -1]
@__start_local_memory = extern_weak hidden global i8
@__stop_local_memory = extern_weak hidden global i8
@host_kernel = constant {{ ptr, ptr, ptr, ptr, i64, i64, i64, i64, ptr, ptr }} {{
  ptr @entry, ptr @name, ptr @architecture, ptr @pointer_offsets, i64 {}, i64 {}, i64 {}, i64 {:d},
  ptr @__start_local_memory, ptr @__stop_local_memory }}
)",
        text_, name_.size() + 1, name_, architecture.size() + 1, architecture,
        std::ranges::count(offsets, '\n') + 1, offsets, offset_at("i32 1"), max_group_size_,
        wave_size_, sites_ > 0);
  }

 private:
  /// They are for AMD's back end, and only the kernel's limits are kept.
  void add_attributes(const std::string& line) {
    const std::string number = between(line, "#", ' ');
    if (number == attributes_) {
      max_group_size_ = between(line, R"("amdgpu-flat-work-group-size"="1,)", '"');
      wave_size_ = between(line, "+wavefrontsize", '"').substr(0, 2);
    }
    text_ += fmt::format("attributes #{} = {{ nounwind }}\n", number);
  }

  /// The host's back end may copy or move a call, so its address would not identify it.
  void number_meeting(std::string& line) {
    for (const std::string_view meeting : meetings) {
      if (!has(line, meeting)) continue;
      const std::size_t arguments = line.find('(', line.find(meeting)) + 1;
      line.insert(arguments, fmt::format("i32 {}{}", ++sites_, line[arguments] == ')' ? "" : ", "));
    }
  }

  static std::string offset_at(const std::string& indices) {
    return fmt::format("ptrtoint (ptr getelementptr (%struct.Arguments, ptr null, {}) to i64)",
                       indices);
  }

  /// A line for each.
  std::string pointer_offsets() const {
    std::string lines;
    for (std::size_t at = members_.find("ptr"); at != members_.npos;
         at = members_.find("ptr", at + 1)) {
      const auto member = std::count(members_.begin(), members_.begin() + at, ',');
      lines += fmt::format("i64 {},\n", offset_at(fmt::format("i32 0, i32 {}", member)));
    }
    return lines;
  }

  std::string text_;
  std::string name_, members_, attributes_, max_group_size_, wave_size_;
  int sites_ = 0;
};

}  // namespace

std::string retarget(std::istream& module, const std::string& architecture) {
  Retargeter retargeter;
  for (std::string line; std::getline(module, line);) retargeter.add(line);
  return retargeter.finish(architecture);
}

}  // namespace stand_in
