// Runs a script of the interpreter's commands as a function: plainly, traced, exported or
// differentiated.
#pragma once

#include <functional>
#include <map>
#include <weft/weft.hpp>

namespace replay {

using namespace weft::detail;
using Tensors = std::vector<Tensor>;
using Script = std::function<Tensors(const Tensors&)>;

inline Flat flat_of(const Tensors& tensors) {
  Flat flat;
  for (const Tensor& tensor : tensors) {
    flat.leaves.push_back({Leaf::Kind::array, tensor});
    flat.end_argument();
  }
  return flat;
}

inline Tensors tensors_of(std::span<const Leaf> leaves) {
  Tensors tensors;
  for (const Leaf& leaf : leaves) tensors.push_back(leaf.tensor);
  return tensors;
}

inline auto body_of(const Script& script, std::size_t count) {
  return [&script, count](const Leaf* leaves) {
    const Tensors arguments = tensors_of({leaves, count});
    const Tensors results = script(arguments);
    return Outcome{flat_of(arguments), flat_of(results), nullptr};
  };
}

inline std::string module_of(const Script& script, const Tensors& arguments) {
  Flat flat = flat_of(arguments);
  return exported(flat, body_of(script, arguments.size()));
}

inline Tensors traced(TraceCache& cache, const Script& script, const Tensors& arguments) {
  Flat flat = flat_of(arguments);
  const std::optional<Answer> answer =
      call_traced(cache, nullptr, flat, body_of(script, arguments.size()));
  return answer ? tensors_of(answer->results) : script(arguments);
}

/// These three give scripts, so that they nest. For `jvp` the directions follow the arguments, and
/// for `vjp` the cotangents. `grad_100` is `grad` with a memory of 100 bytes.
inline Script differentiated(const std::string& how, const Script& script, std::size_t count) {
  return [=](const Tensors& all) {
    const auto middle = all.begin() + static_cast<std::ptrdiff_t>(count);
    Flat x = flat_of({all.begin(), middle});
    const Flat rest = flat_of({middle, all.end()});
    const auto cache = make_trace_cache({"a derivative", nullptr});
    if (how.starts_with("grad")) {
      const auto memory = how == "grad" ? std::nullopt : std::optional(std::stoll(how.substr(5)));
      return tensors_of(gradient_of(*cache, x, body_of(script, count), false, memory).leaves);
    }
    if (how == "jvp") return tensors_of(tangent_of(*cache, x, rest, body_of(script, count)).leaves);
    return tensors_of(
        pulled_back(*forward_pass_of(*cache, x, body_of(script, count), {}).pass, rest));
  };
}

/// `marks` has a character for each argument: `b` if it is batched, and `u` if not.
inline Script vmapped(const std::string& marks, const Script& script) {
  return [=](const Tensors& all) {
    SmallVector<bool, 8> is_shared;
    for (const char mark : marks) is_shared.push_back(mark == 'u');
    Flat flat = flat_of(all);
    return tensors_of(call_batched(*make_trace_cache({"vmap", nullptr}), flat,
                                   {is_shared.data(), all.size()}, body_of(script, all.size()))
                          .results);
  };
}

}  // namespace replay
