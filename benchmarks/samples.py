"""What the benchmarks store."""

DATA = {
    "name": "Customer 1042",
    "language": "en",
    "count": 0,
    "cart": ["green tea", "scone"],
    "address": "12 Harbour Street, Porto",
    "paid": False,
    "total": 12.5,
    "coupon": None,
}
TEXT = "Could I have two green teas and a scone, delivered to the usual address, please?"


def scaled_data(scale):
    """DATA with `scale` times its fields."""
    return DATA | {f"{name}{n}": value for n in range(1, scale) for name, value in DATA.items()}
