"""A GPU for the tests where there is none. See docs/gpu.md."""
