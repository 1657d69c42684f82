"""The block kernels for NVIDIA GPUs, in Triton, on CuPy's arrays.

Each module answers to its namesake in `compute`, and is reached through
`device.kernels`, so that only those who use a GPU need the libraries.
"""
