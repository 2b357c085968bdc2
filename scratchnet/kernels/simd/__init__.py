"""SIMD: loops written in the CPU's vector instructions, for fast paths that the compiler cannot find."""
