"""The native back end, which compiles a game's traces into vectorised loops with LLVM.

It knows JAX's primitives, and nothing of any game. Start with docs/kernel.md, which follows three
lines of Hedge through the compiler and defines the words that these modules use.
"""
