"""Markets with a hidden true CTR. Nothing that learns may import this package."""
