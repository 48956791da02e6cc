// Takes a member's name from the compiler's spelling of its address.
#include "weft/core/member_names.hpp"

#include <string_view>

namespace weft::detail {

std::string member_name_in(const char* signature) {
  std::string_view name = signature;
  name = name.substr(0, name.find_last_not_of(")}]") + 1);
  return std::string(name.substr(name.find_last_of(":.") + 1));
}

}  // namespace weft::detail
