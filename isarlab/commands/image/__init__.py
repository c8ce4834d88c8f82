"""`isarlab image`. Numerical libraries are first imported by `job`, so `--help` is instant."""
