"""PyTorch's tensors on a GPU, through the example extension."""

import sys
import unittest

import torch
from harness import BIN

sys.path.append(str(BIN))
import weft_example  # noqa: E402


def smoothed(x):
    return (x.roll(1, -1) + 2 * x + x.roll(-1, -1)) / 4


def numbers(*shape, **options):
    return torch.randint(-99, 99, shape, device="cuda", **options).float()


class Tensors(unittest.TestCase):
    def test_a_view_is_changed_in_place_and_let_go(self):
        before = torch.cuda.memory_allocated()
        x = numbers(400, 600)
        expected = x.clone()
        expected[:, 1::2].clamp_(0)
        weft_example.clip_negatives(x[:, 1::2].T)
        self.assertTrue(torch.equal(x, expected))
        del x, expected
        self.assertEqual(torch.cuda.memory_allocated(), before)

    def test_a_result_is_shared(self):
        x = numbers(5, 7)
        result = weft_example.smoothed(x)
        first, second = torch.from_dlpack(result), torch.from_dlpack(result)
        del result
        weft_example.smoothed(x + 100)
        self.assertEqual((first.device, first.data_ptr()), (x.device, second.data_ptr()))
        self.assertTrue(torch.equal(first, smoothed(x)))

    def test_work_that_is_still_queued_is_waited_for(self):
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            with torch.cuda.stream(stream):
                for _ in range(3):
                    x = numbers(1 << 12, 1 << 12)
                    torch.cuda._sleep(100_000_000)
                    x += 1
                    y = torch.from_dlpack(weft_example.smoothed(x))
                    torch.cuda._sleep(100_000_000)
                    kept = y.clone()
                    # Weft may not use the memory again while that copy is queued.
                    del y
                    weft_example.smoothed(torch.zeros_like(x))
                    self.assertTrue(torch.equal(kept, smoothed(x)))
