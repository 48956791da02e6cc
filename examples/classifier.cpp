// Trains a small convolutional network to tell the direction of stripes in noisy pictures.
#include <iostream>
#include <numbers>
#include <weft/weft.hpp>

using namespace weft;

constexpr int edge = 12, classes = 4, features = 8;

struct Batch {
  Array<float> pictures;
  Array<int> labels;
};

Batch make_batch(random::Generator& g, int count) {
  const Array<int> labels = g.integers<int>(0, classes, {count});
  const Array<float> angle =
      reshape(cast<float>(labels) * std::numbers::pi / classes, {count, 1, 1, 1});
  const Array<float> x = arange<float>(edge), phase = g.uniform<float>(0, 7, {count, 1, 1, 1});
  const Array<float> stripes = sin(1.3 * (cos(angle) * x + sin(angle) * x(all(), newaxis)) + phase);
  return {stripes + g.normal<float>(stripes.shape()), labels};
}

struct Network {
  Array<float> filters, biases, weights;

  Array<float> scores(const Array<float>& pictures) const {
    const Array<float> maps =
        nn::max_pool(nn::relu(nn::conv(pictures, filters, biases, {.padding = 1})), 2);
    return matmul(nn::layer_norm(mean(maps, {2, 3}), features), weights);
  }
};

Array<float> loss(const Network& network, const Batch& batch) {
  return -mean(take_along_axis(nn::log_softmax(network.scores(batch.pictures)),
                               batch.labels(all(), newaxis), 1));
}

int main() {
  random::Generator g(1);
  Network network{0.3 * g.normal<float>({features, 1, 3, 3}), zeros<float>({features}),
                  zeros<float>({features, classes})};
  const auto train = jit([](Network& own, random::Generator& source, Expr<float> rate) {
    const auto [value, slope] = value_and_grad(loss)(own, make_batch(source, 32));
    own.filters -= rate * slope.filters;
    own.biases -= rate * slope.biases;
    own.weights -= rate * slope.weights;
    return value;
  });
  for (int step = 1; step <= 120; ++step) {
    const Array<float> value = train(network, g, 0.2 * (1 - step / 150.0));
    if (step % 30 == 0) std::cout << "step " << step << ": loss " << value << '\n';
  }

  const Batch unseen = make_batch(g, 500);
  const double accuracy = mean(argmax(network.scores(unseen.pictures), 1) == unseen.labels).item();
  std::cout << "accuracy on new pictures: " << accuracy << '\n';
  return accuracy > 0.9 ? 0 : 1;
}
