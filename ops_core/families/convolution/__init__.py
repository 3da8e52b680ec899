"""The grouped convolution over one to three axes, and its two gradients.

Images are [batch, *spatial, channels] and weights [*taps, inputs of a group, groups, outputs of a
group]. Both are views, and the order of their memory only chooses the kernel.
"""
