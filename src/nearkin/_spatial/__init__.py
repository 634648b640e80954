"""Layers on `Index` with the interfaces of other libraries' trees."""
