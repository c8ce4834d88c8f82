"""Fast paths for the methods, which wrap the plain modules and are tested to equal them.

`isarlab.factory.accelerate_model` replaces each submodule of a plain model by an
`AcceleratedModule`, which shares its parameters and overrides one or two methods. A fast path
stays only while it gains about 15% or more.
"""
