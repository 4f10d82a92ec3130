"""The processes that make a GPU's batches, which need no GPU themselves."""

import multiprocessing
from itertools import islice

import numpy as np
import pytest

from posebox.engines.feeding import Feed
from posebox.errors import PoseboxError
from posebox.formats.prototxt import Message


def sample(number):
    pixels = np.random.default_rng(number).integers(256, size=(3, 4, 2), dtype=np.uint8)
    return {"pixels": pixels, "label": np.array(number, np.float32)}


@pytest.fixture(autouse=True)
def three_workers(monkeypatch):
    monkeypatch.setattr("posebox.engines.feeding.loader_threads", lambda: 3)


@pytest.mark.parametrize("for_gpu", [False, True])
def test_batches_come_in_order_from_where_a_run_resumes_and_are_finished(for_gpu):
    feed = Feed(sample, 4, finish=lambda batch: batch | {"twice": 2 * batch["label"]})
    for iteration, batch in enumerate(islice(feed.batches(Message.of(), 5, for_gpu), 20), 5):
        numbers = np.arange(4) + 4 * iteration
        assert batch["label"].tolist() == numbers.tolist()
        assert batch["twice"].tolist() == (2 * numbers).tolist()
        assert batch["pixels"].dtype == np.uint8
        assert np.array_equal(batch["pixels"], [sample(number)["pixels"] for number in numbers])


def test_a_bad_file_in_a_worker_keeps_its_plain_message():
    def fail(number):
        raise PoseboxError("a.jpg: it is cut short")

    with pytest.raises(PoseboxError, match=r"^a\.jpg: it is cut short$"):
        next(Feed(fail, 2).batches(Message.of(), 0, for_gpu=True))


def test_the_workers_end_when_their_batches_are_dropped():
    others = set(multiprocessing.active_children())
    batches = Feed(sample, 2).batches(Message.of(), 0, for_gpu=True)
    next(batches)
    assert len(set(multiprocessing.active_children()) - others) == 3
    del batches
    assert set(multiprocessing.active_children()) <= others
