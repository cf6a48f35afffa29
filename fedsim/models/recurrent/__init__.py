"""Recurrent layers. Begin with `rnn.py`, the simplest cell.

`lstm.py` and `gru.py` are the other cells, `cell.py` has what they share, and `stack.py` puts
layers of one cell on top of each other.

Each cell writes out its own gradient, to keep all it can out of the loop over time. Autodiff would
form the recurrent kernel's gradient at every step, which halves the speed. In those gradients,
`d_x` is the gradient of the loss with respect to `x`.
"""
