"""Number types, quantization formats, and how they are stored."""
