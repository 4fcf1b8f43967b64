import numpy as np
import pytest

import ipusim

PRINT_A_FLOAT = """
.globl show
show:
  add $sp, $mworker_base, -16
  ld32 $a0, $mvertex_base, $mzero, 0
  call $lr, __extendsfdf2
  st32 $m0, $sp, $mzero, 1
  st32 $m1, $sp, $mzero, 2
  setzi $m0, .Lformat
  st32 $m0, $sp, $mzero, 0
  call $lr, printf
  setzi $m0, 33
  call $lr, putchar
  setzi $m0, .Lword
  call $lr, puts
  exitz $mzero
.section .rodata, "a", @progbits
.Lformat: .asciz "x = %.3f"
.Lword: .asciz "done"
"""


def test_a_float_is_widened_and_printed():
    program = ipusim.assemble(text=PRINT_A_FLOAT)
    result = ipusim.run(program, state={"x": np.float32(-2.625)}, echo=False)
    assert result.printed.endswith("] x = -2.625!done\n")
    assert result.estimated == ("__extendsfdf2", "printf", "putchar", "puts")


@pytest.mark.parametrize("routine", ["abort", "__assert_fail"])
def test_aborting_names_the_call(routine):
    program = ipusim.assemble(text=f".globl f\nf:\n nop\n call $lr, {routine}\n exitz $mzero")
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(program)
    assert caught.value.line == 4
    assert routine.strip("_").split("_")[0] in str(caught.value)


def test_only_a_routine_that_ran_makes_a_result_an_estimate():
    source = """
    .globl f
    f:
      ld32 $m1, $mvertex_base, $mzero, 0
      brz $m1, 1f
      setzi $m0, 100
      call $lr, __udivsi3
    1:
      exitz $mzero
    """
    device = ipusim.Device(ipusim.assemble(text=source))
    found = [device.run("f", state={"n": np.uint32(n)}).estimated for n in (0, 7, 0)]
    assert found == [(), ("__udivsi3",), ()]
