"""A component's entry points, one module for each world. Only these know the generated bindings."""
