"""Thin layers that let a framework keep its data in a store. Each has an extra of its own."""
