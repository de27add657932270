"""Finds the manual's examples."""

import re
from pathlib import Path


def read_examples(page):
    """Return a page's blocks of Python as one program."""
    manual = (Path(__file__).parents[2] / page).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.M | re.S)
    assert examples
    return "\n".join(examples)
