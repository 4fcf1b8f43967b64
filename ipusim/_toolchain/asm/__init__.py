"""The assembler and the disassembler."""
