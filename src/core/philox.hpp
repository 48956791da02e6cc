// Philox4x32-10, over numbers on the host or over values of the kernel IR.
//
// J. Salmon, M. Moraes, R. Dror and D. Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).
#pragma once

#include <array>
#include <cstdint>

namespace weft::detail {

/// `multiply(word, factor)` returns the low and the high word of the product.
template <class Word, class Multiply>
std::array<Word, 4> philox(std::array<Word, 4> counter, std::array<Word, 2> key,
                           const Multiply& multiply) {
  for (int round = 0; round < 10; ++round) {
    const auto [low0, high0] = multiply(counter[0], 0xD2511F53U);
    const auto [low1, high1] = multiply(counter[2], 0xCD9E8D57U);
    counter = {high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0};
    key = {key[0] + 0x9E3779B9U, key[1] + 0xBB67AE85U};
  }
  return counter;
}

}  // namespace weft::detail
