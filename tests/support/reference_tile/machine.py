"""The state of one context in many test cases, and how an instruction or bundle commits to it."""

import numpy as np

from tests.support.reference_tile.formats import WORD

INV, DIV0, OFLO, ESR, NANOO = 1, 2, 4, 1 << 19, 1 << 20
FP_CTL_BITS = INV | DIV0 | OFLO | ESR | NANOO

OUTCOMES = (
    *("running", "exited", "pbrk0", "pbrk1", "fp", "conflict", "unsupported"),
    *("invalid_addr", "invalid_op", "invalid_pc", "invalid_instr"),
)
REGISTERS = (
    *(f"m{number}" for number in range(16)),
    *(f"a{number}" for number in range(16)),
    *(f"acc{number}" for number in range(32)),
    *(f"prng{number}" for number in range(4)),
    *("tas", "fp_sts", "fp_ctl", "exit_status", "fp_nfmt", "fp_scl"),
)
INDEX = {name: index for index, name in enumerate(REGISTERS)}
READ_ONLY = {f"m{number}" for number in range(12, 16)} | {f"a{number}" for number in range(8, 16)}

BEHAVIOURS = {}


def behaviour(*mnemonics):
    """Registers `function(step, *sources)`, which returns the words of the destination, if any."""

    def register(function):
        assert not BEHAVIOURS.keys() & set(mnemonics)
        BEHAVIOURS.update(dict.fromkeys(mnemonics, function))
        return function

    return register


class Cases:
    def __init__(self, target, count):
        self.target, self.count = target, count
        self.registers = np.zeros((len(REGISTERS), count), np.int64)
        self.weights = None  # [unit, word, case]
        self.memory = None  # a memory.Windows
        self.pc = np.zeros(count, np.int64)
        self.outcome = np.zeros(count, np.int64)

    def __getitem__(self, name):
        return self.registers[INDEX[name]]

    def __setitem__(self, name, values):
        self.registers[INDEX[name]] = values & WORD

    def group(self, first, words):
        return self.registers[INDEX[first] : INDEX[first] + words]

    def stop(self, outcome, where=True):
        self.outcome[(self.outcome == 0) & where] = OUTCOMES.index(outcome)

    def issue(self, *instructions):
        """Executes one instruction, or a bundle, in every case that is still running."""
        following = self.pc + 4 * len(instructions)
        steps = [Step(self, instruction, following) for instruction in instructions]
        if len(steps) == 2 and set(steps[0].destinations) & set(steps[1].destinations):
            self.stop("invalid_instr")
        if any(len(set(step.destinations)) < len(step.destinations) for step in steps):
            self.stop("invalid_op")
        with np.errstate(all="ignore"):
            for step in steps:
                step.execute()

        # A store, flags and the generator's advance stand. A faulty main half stops the aux half.
        for step in steps:
            issued = self.outcome == 0
            for outcome, where in step.faults:
                self.stop(outcome, where)
            for address, words, where in step.stores:
                self.memory.store(address, words, where & issued)
            self._commit({**step.draws, "fp_sts": self["fp_sts"] | step.flags}, issued)
        last = steps[-1]
        trapped = last.flags & self["fp_ctl"]
        is_late = (trapped == OFLO) & (last.instruction.form.mnemonic == "f32div")
        self.stop("fp", (trapped != 0) & ~is_late)
        completes = self.outcome == 0
        for step in steps:
            self._commit(step.writes, completes)
        self.stop("fp", is_late)
        self.stop("exited", "exit_status" in steps[0].writes)
        self.pc = np.where(self.outcome == 0, steps[0].next_pc, self.pc)

    def _commit(self, writes, where):
        for name, values in writes.items():
            if name not in READ_ONLY:
                self[name] = np.where(where, values, self[name])


class Step:
    """What one instruction would do, from the state before its bundle."""

    def __init__(self, cases, instruction, following):
        self.cases, self.instruction, self.next_pc = cases, instruction, following
        self.writes, self.draws, self.faults, self.stores, self.addresses = {}, {}, [], [], []
        self.flags = np.zeros(cases.count, np.int64)
        self._operands = dict(
            zip(
                (operand.letter for operand in instruction.form.operands),
                zip(instruction.form.operands, instruction.values, strict=True),
                strict=True,
            )
        )
        self.width = self._operands["d"][0].words if "d" in self._operands else 0
        written = [
            name
            for letter, (operand, _) in self._operands.items()
            if operand.writes
            for name in self.names(letter)
        ]
        self.destinations = [name for name in written if name not in READ_ONLY]

    def names(self, letter):
        operand, first = self._operands[letter]
        return [f"{operand.kind}{first + index}" for index in range(operand.words)]

    def read(self, letter):
        """A register operand's words, or an immediate as a number."""
        operand, value = self._operands[letter]
        if not operand.words:
            return value
        words = self.cases.group(self.names(letter)[0], operand.words).copy()
        if operand.broadcast in ("BL", "BU"):
            words = (words >> 16 * (operand.broadcast == "BU") & 0xFFFF) * 0x10001
        return words.repeat(self.width, axis=0) if operand.broadcast else words

    def write(self, letter, words):
        self.writes.update(zip(self.names(letter), words, strict=True))

    def execute(self):
        sources = [self.read(letter) for letter in self._operands if letter not in "de"]
        result = BEHAVIOURS[self.instruction.form.mnemonic](self, *sources)
        if result is not None:
            self.write("d", result)

    def fault(self, outcome, where=True):
        self.faults.append((outcome, where))

    def flag(self, bits, lanes):
        self.flags |= bits * np.reshape(lanes, (-1, self.cases.count)).any(axis=0)

    def mode(self, bit):
        return self.cases["fp_ctl"] & bit != 0
