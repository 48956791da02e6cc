// Finds the names of an aggregate's members, so that files can store them without any annotation.
//
// C++20 has no reflection. But a template's argument may be the address of a member, and both g++
// and clang spell that address, with the member's name, in `__PRETTY_FUNCTION__`.
#pragma once

#include <string>

#include "weft/core/reflect.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// Gives the members of `S` constant addresses, without constructing an `S`.
template <class S>
union Unconstructed {
  constexpr Unconstructed() : unused() {}
  Unconstructed(const Unconstructed&) = delete;
  Unconstructed& operator=(const Unconstructed&) = delete;
  constexpr ~Unconstructed() {}  // NOLINT(modernize-use-equals-default): that would delete it

  char unused;
  S object;
};
template <class S>
inline constexpr Unconstructed<S> unconstructed;

/// Older versions of clang take a member's address as a template's argument only inside a struct.
template <class Member>
struct MemberAddress {
  const Member* address;
};
template <class Member>
constexpr MemberAddress<Member> address_of(const Member& member) {
  return {__builtin_addressof(member)};
}

template <auto Address>
const char* signature_with() {
  return __PRETTY_FUNCTION__;
}

/// The last identifier of the signature.
std::string member_name_in(const char* signature);

template <class S, std::size_t Count = count_initialisers<S>()>
std::array<std::string, Count> member_names() {
  return []<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    return std::array{
        member_name_in(signature_with<address_of(std::get<Index>(
                           tie_fields<const S, Count>(unconstructed<S>.object)))>())...};
  }
  (std::make_index_sequence<Count>());
}

}  // namespace weft::detail
#pragma GCC visibility pop
