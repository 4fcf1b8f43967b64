"""The C++ front end: stock clang makes LLVM IR, and its debug information gives the classes."""
