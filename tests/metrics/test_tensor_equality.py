import tensorflow as tf

import fedsim
from tests.support import assert_close, corpus_of, train_rounds, weights_of


def parts_that_compare_by(equal, differ):
    def loss(y_true, y_pred):
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y_true, y_pred)
        return tf.where(equal(y_true, 1), 5 * losses, losses)

    class AllButTheFirst(fedsim.FedAvg):
        def client_update(self, client):
            update = super().client_update(client)
            factor = tf.cast(differ(client.data.number, 0), tf.float32)
            return update._replace(change=fedsim.vectors.times(factor, update.change))

    return {"loss": loss, "algorithm": AllButTheFirst, "model": "linear"}


def test_a_users_operators_compare_entries_and_are_restored():
    before = tf.Tensor.__eq__, tf.Tensor.__ne__
    operators = parts_that_compare_by(lambda a, b: a == b, lambda a, b: a != b)
    _, found, _ = train_rounds(corpus_of(), 1, **operators)
    _, expected, _ = train_rounds(corpus_of(), 1, **parts_that_compare_by(tf.equal, tf.not_equal))
    assert_close(weights_of(found[-1]), weights_of(expected[-1]))
    assert (tf.Tensor.__eq__, tf.Tensor.__ne__) == before
