"""The engine plays any game over a grid of cells × seeds. It knows no learner and no regime.

`execute` is the way in, and `native` and `xla` are the two back ends. In the shape of an array,
`*own` stands for the axes that it has in a single run, such as the experts.
"""
