"""Writes nodes as a program for the kernel, whose tensors are in numbered registers.

`parse` in src/kernel.cc reads the program's text, in which a list is its length and then its
numbers. The text holds the number of registers, the lists of the arguments', constants' and
results' registers, and then a line for each instruction:

    name inputs outputs options released
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import tensorflow as tf

from fedsim.runtime.compiler.graph_defs import node_of
from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.streams.native import operations

if TYPE_CHECKING:
    from tensorflow.core.framework.tensor_pb2 import TensorProto

LOOPS = ("While", "StatelessWhile")


class Program(NamedTuple):
    """The attributes of a `FedsimFused` node."""

    text: str
    constants: list[TensorProto]


@dataclasses.dataclass
class _Instruction:
    """An operation on registers. It is TensorFlow's, or `Move`, `Loop` or `CorrectedStep`."""

    name: str
    inputs: list[int]
    outputs: list[int]
    options: list[int] = dataclasses.field(default_factory=list)
    nested: list[_Instruction] = dataclasses.field(default_factory=list)  # A loop's test and body.
    released: list[int] = dataclasses.field(default_factory=list)  # Registers never read again.
    is_folded: bool = False  # A later instruction has taken over its work.

    def text(self) -> str:
        lists = (self.inputs, self.outputs, self.options, self.released)
        return " ".join([self.name, *map(_list_text, lists)])


class _Code(NamedTuple):
    """Instructions, and the registers in which they leave their results."""

    instructions: list[_Instruction]
    results: list[int]


def assemble(
    body: Body,
    nodes: Sequence[Node],
    arguments: Sequence[str],
    results: Sequence[str],
    body_of: Callable[[str], Body],
) -> Program:
    """Returns the program that computes `results` from `arguments` through these nodes of a body.

    `body_of` looks up the functions that the nodes' loops name.
    """
    assembler = _Assembler(body_of)
    argument_registers = assembler.new_registers(len(arguments))
    registers = dict(zip(arguments, argument_registers, strict=True))
    code = assembler.translate(body, nodes, registers, results)
    instructions = assembler.optimize(code.instructions, kept=code.results)
    lines = [
        str(assembler.num_registers),
        _list_text(argument_registers),
        _list_text(list(assembler.constants)),
        _list_text(code.results),
        *(instruction.text() for instruction in _flatten(instructions)),
    ]
    return Program("\n".join(lines), list(assembler.constants.values()))


class _Assembler:
    """Hands out the registers of one program, and keeps its constants."""

    def __init__(self, body_of: Callable[[str], Body]):
        self.num_registers = 0
        self.constants: dict[int, TensorProto] = {}  # By register.
        self._register_of_constant: dict[bytes, int] = {}  # So that equal ones share a register.
        self._body_of = body_of

    def new_registers(self, count: int) -> list[int]:
        first = self.num_registers
        self.num_registers += count
        return list(range(first, self.num_registers))

    def translate(
        self, body: Body, nodes: Iterable[Node], registers: dict[str, int], results: Sequence[str]
    ) -> _Code:
        """Returns the nodes' code. `registers` says where each tensor is, and gains the new."""

        def register_of(tensor: str) -> int:
            if tensor in registers:
                return registers[tensor]
            return self._constant_register(body.nodes[node_of(tensor)])

        instructions = []
        for node in nodes:
            if node.op == "Const":
                continue
            inputs = [register_of(tensor) for tensor in node.inputs]
            outputs = self.new_registers(len(node.outputs))
            registers.update(zip(node.outputs, outputs, strict=True))
            instructions += self._translate_node(node, inputs, outputs)
        return _Code(instructions, [register_of(tensor) for tensor in results])

    def optimize(self, instructions: list[_Instruction], kept: list[int]) -> list[_Instruction]:
        """Folds what it can into products, and frees each tensor at its last use unless `kept`."""
        instructions = _read_shapes_early(instructions)
        instructions = self._fold_into_products(instructions, kept)
        _mark_last_uses(instructions, kept)
        return instructions

    def _constant_register(self, node: Node) -> int:
        value = node.attribute("value").tensor
        key = value.SerializeToString()
        if key not in self._register_of_constant:
            [register] = self.new_registers(1)
            self._register_of_constant[key] = register
            self.constants[register] = value
        return self._register_of_constant[key]

    def _translate_node(
        self, node: Node, inputs: list[int], outputs: list[int]
    ) -> list[_Instruction]:
        if node.op in LOOPS:  # The loop changes its variables in place, so they start as copies.
            return [_Instruction("Move", inputs, outputs), self._translate_loop(node, outputs)]
        if node.op == "AddN":
            return self._translate_sum(inputs, outputs)
        if node.op == "ShapeN":
            pairs = zip(inputs, outputs, strict=True)
            return [
                _Instruction("Shape", [x], [shape], operations.options(node)) for x, shape in pairs
            ]
        name = "AddV2" if node.op == "BiasAdd" else node.op
        return [_Instruction(name, inputs, outputs, operations.options(node))]

    def _translate_sum(self, terms: list[int], outputs: list[int]) -> list[_Instruction]:
        total, *others = terms
        instructions = []
        for term, new_total in zip(others, self.new_registers(len(others)), strict=True):
            instructions.append(_Instruction("AddV2", [total, term], [new_total]))
            total = new_total
        return [*instructions, _Instruction("Move", [total], outputs)]

    def _translate_loop(self, node: Node, variables: list[int]) -> _Instruction:
        """A loop's options are the lengths of its test and its body, and the test's register."""

        def translate_function(attribute: str) -> _Code:
            function = self._body_of(node.attribute(attribute).func.name)
            registers = dict(zip(function.arguments, variables, strict=True))
            return self.translate(function, function.nodes.values(), registers, function.results)

        test_code = translate_function("cond")
        body_code = translate_function("body")
        changed = [i for i, variable in enumerate(variables) if body_code.results[i] != variable]
        update_variables = _Instruction(
            "Move",
            inputs=[body_code.results[i] for i in changed],
            outputs=[variables[i] for i in changed],
        )
        test = self.optimize(test_code.instructions, kept=test_code.results)
        body = self.optimize([*body_code.instructions, update_variables], kept=variables)
        options = [len(list(_flatten(test))), len(list(_flatten(body))), *test_code.results]
        return _Instruction("Loop", variables, [], options, nested=test + body)

    def _fold_into_products(
        self, instructions: list[_Instruction], kept: list[int]
    ) -> list[_Instruction]:
        """Makes `w - transpose(x) @ g`, a step of SGD, one instruction and one pass over `w`.

        A `MatMul` instruction has the options (transpose a, transpose b, sign). Given a third
        input, it computes `third + sign * (a @ b)`.
        """
        uses = collections.Counter(kept)
        uses.update(register for instruction in instructions for register in instruction.inputs)
        producers: dict[int, _Instruction] = {}  # Only of the registers that are read once.
        for instruction in instructions:
            if instruction.name == "MatMul":
                instruction.options.append(1)  # The sign.
                self._fold_transposition(instruction, producers)
            elif instruction.name in ("AddV2", "Sub"):
                _fold_product(instruction, producers)
                _fold_correction(instruction, producers)
            for register in instruction.outputs:
                if uses[register] == 1:
                    producers[register] = instruction
        return [instruction for instruction in instructions if not instruction.is_folded]

    def _fold_transposition(
        self, product: _Instruction, producers: dict[int, _Instruction]
    ) -> None:
        """If a product's left factor was transposed just for it, flips its option instead."""
        producer = producers.get(product.inputs[0])
        if producer is None or producer.name != "Transpose":
            return
        matrix, order_register = producer.inputs
        order = self.constants.get(order_register)
        if order is not None and tf.make_ndarray(order).tolist() == [1, 0]:
            transpose_a, *other_options = product.options
            product.inputs[0] = matrix
            product.options = [1 - transpose_a, *other_options]
            producer.is_folded = True


def _fold_product(addition: _Instruction, producers: dict[int, _Instruction]) -> None:
    """Turns `addend + a @ b` or `addend - a @ b` into a `MatMul` with an addend."""
    left, right = addition.inputs
    sign = -1 if addition.name == "Sub" else 1
    addends_and_terms = [(left, right)]
    if addition.name == "AddV2":
        addends_and_terms.append((right, left))
    for addend, term in addends_and_terms:
        product = producers.get(term)
        if product is not None and product.name == "MatMul" and len(product.inputs) == 2:
            transpose_a, transpose_b, _ = product.options
            addition.name = "MatMul"
            addition.inputs = [*product.inputs, addend]
            addition.options = [transpose_a, transpose_b, sign]
            product.is_folded = True
            return


def _fold_correction(subtraction: _Instruction, producers: dict[int, _Instruction]) -> None:
    """Turns `w - (transpose(x) @ g + factor * correction)` into one `CorrectedStep`."""
    if subtraction.name != "Sub":
        return
    weights, step = subtraction.inputs
    product = producers.get(step)
    if product is None or product.name != "MatMul" or len(product.inputs) != 3:
        return
    x, gradients, addend = product.inputs
    scaling = producers.get(addend)
    if product.options != [1, 0, 1] or scaling is None or scaling.name != "Mul":
        return
    subtraction.name = "CorrectedStep"
    subtraction.inputs = [x, gradients, *scaling.inputs, weights]
    product.is_folded = True
    scaling.is_folded = True


def _read_shapes_early(instructions: list[_Instruction]) -> list[_Instruction]:
    """Reads a shape when its tensor is made. Gradients read many, and would keep the tensors."""
    before_all = -1
    written_at: dict[int, int] = {}
    positions = []
    for position, instruction in enumerate(instructions):
        if instruction.name == "Shape":
            position = written_at.get(instruction.inputs[0], before_all)
        positions.append(position)
        written = instruction.inputs if instruction.name == "Loop" else instruction.outputs
        written_at.update(dict.fromkeys(written, position))
    order = sorted(range(len(instructions)), key=lambda index: positions[index])
    return [instructions[index] for index in order]


def _mark_last_uses(instructions: list[_Instruction], kept: list[int]) -> None:
    """Lets each instruction release the registers of this code that no later one reads."""
    written_here = {register for instruction in instructions for register in instruction.outputs}
    live = set(kept)
    for instruction in reversed(instructions):
        touched = written_here.intersection(instruction.inputs + instruction.outputs)
        instruction.released = sorted(touched - live)
        live = live.difference(instruction.outputs).union(instruction.inputs)


def _flatten(instructions: list[_Instruction]) -> Iterator[_Instruction]:
    """Yields the instructions, each loop followed by its test and its body."""
    for instruction in instructions:
        yield instruction
        yield from _flatten(instruction.nested)


def _list_text(numbers: Sequence[int]) -> str:
    return " ".join(map(str, [len(numbers), *numbers]))
