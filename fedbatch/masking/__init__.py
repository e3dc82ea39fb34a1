"""Masked sums: the server learns the sum of the sites' replies, and no single one.

This is the scheme of Bonawitz et al., "Practical Secure Aggregation", for a few steady sites. It
holds against a server that follows it and reads all that it gets. Every primitive is `cryptography`'s.

site.py          all that a site does with a request, and all that it sends. Begin here.
disclosure.py    which parts of a reply are masked, which leave as they are, and which stay
columns.py       the same for a site's survey of its columns
fixed_point.py   floats as whole numbers that add up without wrapping
masks.py         the keys, and the masks that cancel in the sum
sealing.py       a client's state, which the server keeps and cannot read
"""
