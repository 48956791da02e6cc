// Heat spreads through a plate, on the best device that this machine has.
#include <iostream>
#include <weft/weft.hpp>

int main() {
  using namespace weft;
  Array<float> u = zeros<float>({256, 256});
  u(range(96, 160), range(96, 160)) = 1;

  const Range mid = range(1, -1), low = range(none, -2), high = range(2, none);
  for (int step = 0; step < 100; ++step) {
    // One kernel: the views are not copied, and the sums are not stored.
    Array<float> flow = u(low, mid) + u(high, mid) + u(mid, low) + u(mid, high) - 4 * u(mid, mid);
    u(mid, mid) += 0.2 * flow;
  }

  std::cout << "on " << u.device() << ", the heat is " << sum(u) << '\n';
  std::cout << "across the edge: " << u(128, range(88, 104, 4)) << '\n';
  std::cout << "warm cells: " << count_nonzero(u > 0.5) << '\n';
}
