"""Block sources, the thread pool and the kernels. Arrays only."""
