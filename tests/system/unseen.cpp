// Ends without waiting for its work. `test_unseen.py` reads what it leaves on its streams.
#include <iostream>
#include <thread>
#include <weft/weft.hpp>

using namespace weft;

namespace {

/// The CPU throws at once.
template <class Statement>
void attempt(const Statement& statement) {
  try {
    statement();
  } catch (const Error& error) {
    std::cout << "caught " << error.what() << '\n';
  }
}

}  // namespace

int main() try {
  attempt([] { take(arange<int>(3), {11}).to_vector(); });
  attempt([] { static_cast<void>(linalg::inv(ones({2, 2}))); });
  std::thread([] { attempt([] { eval(take(arange<int>(3), {22})); }); }).join();
  kernel([](Item it) { print("item {}", it.index(0)); }).launch({1});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
