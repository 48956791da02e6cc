// Finds the fields of an aggregate by structured bindings, so that a user's struct needs no
// annotation.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace weft::detail {

inline constexpr std::size_t max_fields = 32;

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Count>
inline constexpr bool is_std_array<std::array<T, Count>> = true;

template <std::size_t>
struct AnyField {
  template <class T>
  operator T() const;
};

template <class Derived>
struct AnyBase {
  template <class T>
  requires(std::is_base_of_v<T, Derived> && !std::is_same_v<T, Derived>) operator T() const;
};

template <class S, std::size_t... Index>
constexpr std::size_t count_initialisers() {
  constexpr std::size_t count = sizeof...(Index);
  if constexpr (count <= max_fields && requires { S{AnyField<Index>()..., AnyField<count>()}; }) {
    return count_initialisers<S, Index..., count>();
  } else {
    return count;
  }
}

/// Detects C arrays. Brace elision makes each of their elements count as an initialiser, but `{}`
/// initialises the whole array, which leaves too many initialisers after it.
template <class S, std::size_t... Before, std::size_t... After>
constexpr bool takes_braces_at(std::index_sequence<Before...> /*before*/,
                               std::index_sequence<After...> /*after*/) {
  return requires { S{AnyField<Before>()..., {}, AnyField<After>()...}; };
}

template <class S, std::size_t... Index>
constexpr bool has_no_c_array(std::index_sequence<Index...> /*all*/) {
  return (takes_braces_at<S>(std::make_index_sequence<Index>(),
                             std::make_index_sequence<sizeof...(Index) - Index - 1>()) &&
          ...);
}

template <class S>
constexpr bool is_reflectable() {
  if constexpr (!std::is_class_v<S> || !std::is_aggregate_v<S>) {
    return false;
  } else {
    constexpr std::size_t count = count_initialisers<S>();
    if constexpr (count == 0 || count > max_fields || requires { S{AnyBase<S>()}; }) return false;
    else return has_no_c_array<S>(std::make_index_sequence<count>());
  }
}

/// An aggregate of 1 to 32 fields, with no base and no C array.
template <class S>
concept Reflectable = !is_std_array<S> && is_reflectable<S>();

/// A tuple of references to the fields.
template <class S, std::size_t Count = count_initialisers<std::remove_const_t<S>>()>
constexpr auto tie_fields(S& object) {
#define WEFT_TIE(number, ...)        \
  if constexpr (Count == (number)) { \
    auto& [__VA_ARGS__] = object;    \
    return std::tie(__VA_ARGS__);    \
  }
  // clang-format off
  WEFT_TIE(1,a)
  WEFT_TIE(2,a,b)
  WEFT_TIE(3,a,b,c)
  WEFT_TIE(4,a,b,c,d)
  WEFT_TIE(5,a,b,c,d,e)
  WEFT_TIE(6,a,b,c,d,e,f)
  WEFT_TIE(7,a,b,c,d,e,f,g)
  WEFT_TIE(8,a,b,c,d,e,f,g,h)
  WEFT_TIE(9,a,b,c,d,e,f,g,h,i)
  WEFT_TIE(10,a,b,c,d,e,f,g,h,i,j)
  WEFT_TIE(11,a,b,c,d,e,f,g,h,i,j,k)
  WEFT_TIE(12,a,b,c,d,e,f,g,h,i,j,k,l)
  WEFT_TIE(13,a,b,c,d,e,f,g,h,i,j,k,l,m)
  WEFT_TIE(14,a,b,c,d,e,f,g,h,i,j,k,l,m,n)
  WEFT_TIE(15,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o)
  WEFT_TIE(16,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p)
  WEFT_TIE(17,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q)
  WEFT_TIE(18,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r)
  WEFT_TIE(19,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s)
  WEFT_TIE(20,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t)
  WEFT_TIE(21,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u)
  WEFT_TIE(22,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v)
  WEFT_TIE(23,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w)
  WEFT_TIE(24,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x)
  WEFT_TIE(25,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y)
  WEFT_TIE(26,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z)
  WEFT_TIE(27,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A)
  WEFT_TIE(28,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B)
  WEFT_TIE(29,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B,C)
  WEFT_TIE(30,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B,C,D)
  WEFT_TIE(31,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B,C,D,E)
  WEFT_TIE(32,a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w,x,y,z,A,B,C,D,E,F)
  // clang-format on
#undef WEFT_TIE
}

template <class S>
using FieldsOf = decltype(tie_fields(std::declval<S&>()));

/// Calls `visit` with each direct field, or each element of a `std::array`.
template <class S, class Visit>
void for_each_field(S& object, const Visit& visit) {
  if constexpr (is_std_array<std::remove_const_t<S>>) {
    for (auto& element : object) visit(element);
  } else {
    std::apply([&](auto&... fields) { (visit(fields), ...); }, tie_fields(object));
  }
}

template <class S, class Member>
int offset_in(const S& object, const Member& member) {
  return static_cast<int>(reinterpret_cast<const char*>(&member) -
                          reinterpret_cast<const char*>(&object));
}

template <class S>
auto field_offsets() {
  const S object{};
  return std::apply([&](const auto&... fields) { return std::array{offset_in(object, fields)...}; },
                    tie_fields(object));
}

template <class S, class Member>
int offset_of(Member S::*member) {
  const S object{};
  return offset_in(object, object.*member);
}

}  // namespace weft::detail
#pragma GCC visibility pop
