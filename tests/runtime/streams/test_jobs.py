"""Several blocks in one call."""

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from hypothesis import given
from hypothesis import strategies as st

from fedsim.runtime.clients import Cohort, Column, plan_blocks
from fedsim.runtime.streams.context import LocalContext
from fedsim.runtime.streams.jobs import plan_jobs
from fedsim.runtime.streams.program import MAX_BLOCKS_A_CALL


@given(st.lists(st.integers(0, 10**7), max_size=300), st.integers(1, 9))
def test_jobs_hold_the_blocks_in_order_as_spans_of_the_merge_tree(sizes, num_streams):
    sizes = np.array(sizes, np.int64)
    blocks = plan_blocks(sizes)
    jobs = plan_jobs(blocks, sizes, num_streams, MAX_BLOCKS_A_CALL)
    singles = [single for job in jobs for single in job.singly()]
    assert [single.start for single in singles] == list(range(len(blocks)))
    assert all(single.blocks[0] is block for single, block in zip(singles, blocks, strict=True))
    assert all(job.span.length in (1, 2, 4) and job.start % job.span.length == 0 for job in jobs)


def test_jobs_get_shorter_towards_the_end_and_leave_work_for_every_stream():
    sizes = np.ones(32, np.int64)

    def lengths(num_streams):
        jobs = plan_jobs(plan_blocks(sizes), sizes, num_streams, MAX_BLOCKS_A_CALL)
        return [len(job.blocks) for job in jobs]

    assert lengths(2) == [4] * 7 + [2, 1, 1]
    assert lengths(32) == [1] * 32


class Numbers(Cohort):
    """Client `i` has the number `i`."""

    sizes = np.ones(70, np.int64)

    def __len__(self):
        return len(self.sizes)

    def __getitem__(self, member):
        return np.int64(member)

    def pack(self, members):
        return [Column(members.astype(np.int64))]

    shrink = settle = None


def test_a_call_merges_its_blocks_as_separate_calls_would():
    """This sum tells any other order, grouping or use of its zero."""

    @tff.tensorflow.computation(np.int64, np.int64)
    def mixed(left, right):
        return tf.math.floormod(31 * left + 17 * right + 1, 1_000_003)

    @tff.federated_computation(tff.FederatedType(np.int64, tff.CLIENTS))
    def total(numbers):
        report = tff.tensorflow.computation(lambda value: value, np.int64)
        return tff.federated_aggregate(numbers, np.int64(5), mixed, mixed, report)

    totals = []
    for workers in (1, 3, 40):
        context = LocalContext(workers)
        with tff.framework.get_context_stack().install(context):
            totals += [total(Numbers()), total(list(range(70)))]
        context.close()
    assert len(set(totals)) == 1
