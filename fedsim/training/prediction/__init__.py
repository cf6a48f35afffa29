"""A published model's answers for new, raw examples. It needs no corpus and no cache.

Begin with `trained_model`, which `fedsim.load_model` and `RunResult.model` return. It builds the
model with `rebuilding`, encodes examples as `descriptions` says, and puts the outputs into the
data's own labels and units with `answers`.
"""
