"""Attention, over blocks of keys with a running softmax, so that its memory is a few blocks.

Each block's weights are taken against the largest score so far. When a later block has a larger
one, the sums so far are scaled down to match. Blocks start at fixed keys, so a query's result does
not depend on the other queries in its task.
"""
