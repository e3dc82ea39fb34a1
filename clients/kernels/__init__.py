"""numba kernels. They work on tiles of 32 lanes, and no lane's result depends on another's."""
