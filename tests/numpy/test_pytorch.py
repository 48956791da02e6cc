"""The layers of neural networks and their gradients, against PyTorch's."""

import torch
import torch.nn.functional as F
from derivatives import Derivatives, noise
from random_views import pick
from test_nn import ACTIVATIONS, random_convolution, random_pooling


class Layers(Derivatives):
    def compare(self, rng, shapes, name, words, theirs, *more):
        """`words(*handles)` gives the tool's arguments."""
        inputs = [noise(rng, "float64", shape) for shape in shapes]
        function = self.recorded(lambda c, *x: c.tool(name, *words(*x)), inputs)
        tensors = [torch.tensor(each, requires_grad=True) for each in inputs]
        result = theirs(*tensors, *more)
        self.assert_alike([self.get(function.results[0])], [result.detach().numpy()], 1000)
        cotangent = noise(rng, "float64", result.shape)
        expected = torch.autograd.grad(result, tensors, torch.tensor(cotangent))
        actual = self.replay(["vjp"], function, [*function.parameters, self.put(cotangent)])
        self.assert_alike(actual, [each.numpy() for each in expected], 1000)

    def test_convolutions(self):
        for rng in self.rounds(16):
            self.ask("setting", "WEFT_CONV", pick(rng, ["own", "vendor"]))
            signal, weights, options = random_convolution(rng)
            theirs = getattr(F, f"conv{len(signal) - 2}d")
            shapes = [signal, weights, weights[:1]]
            self.compare(rng, shapes, "convolved", lambda *x, o=options: [*x, *o], theirs, *options)

    def test_pooling(self):
        for rng in self.rounds(8):
            shape, options = random_pooling(rng)
            ours, name = pick(rng, [("max_pooled", "max"), ("mean_pooled", "avg")])
            theirs = getattr(F, f"{name}_pool{len(shape) - 2}d")
            self.compare(rng, [shape], ours, lambda x, o=options: [x, *o], theirs, *options)

    def test_normalising_and_activations(self):
        rng, shape = next(self.rounds(1)), (3, 4, 50)
        self.compare(rng, [shape], "softmax", lambda x: [x, 1, False], F.softmax, 1)
        self.compare(rng, [shape], "softmax", lambda x: [x, -1, True], F.log_softmax, -1)
        self.compare(
            rng, [shape, (50,), (50,)], "normalised", lambda x, w, b: [x, [50], w, b, 1e-5],
            lambda x, w, b: F.layer_norm(x, [50], w, b),
        )  # fmt: skip
        for number, name in enumerate(ACTIVATIONS):
            words = lambda x, how=(number, 1 if name == "elu" else 0.01): [x, *how]  # noqa: E731
            self.compare(rng, [shape], "activation_of", words, getattr(F, name))
