"""The instruction set as data. It is installed as `ipusim._isa`."""
