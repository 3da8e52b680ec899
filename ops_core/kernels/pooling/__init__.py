"""Pooling, as a fold along rows and then down columns, on whole vectors of independent cells.

The lanes of a vector are neighbouring channels where an image has enough of them. Otherwise they
are different planes, or like-shaped tiles of one, transposed on their way in and out of scratch.
Either way the loops between are the same for every kernel, stride, dilation and padding.
"""
