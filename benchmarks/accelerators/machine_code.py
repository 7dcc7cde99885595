"""What a CUDA kernel's machine code does with memory, read from `nvdisasm`."""

import re
import subprocess
import tempfile
from pathlib import Path

from safegap._control.kernels.cuda.toolkit import located

_ACCESS = re.compile(r"\*/\s+(?:@!?U?P\w+ )?(?:LD|ST)([GL]?)((?:\.\w+)*) ")
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "64": 8, "128": 16}


def function(image: bytes, word: str) -> str:
    """The instructions of the one function whose name holds `word`."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(image)
        text = subprocess.check_output([located("bin", "nvdisasm"), "-c", file.name], text=True)
    sections = re.split(r"\.section\s+\.text\.", text)[1:]
    (found,) = (section for section in sections if word in section.partition(",")[0])
    return found


def bytes_moved(code: str) -> int:
    """To and from global and local memory, were each instruction run once."""
    widths = (
        [_WIDTHS[x] for x in flags.split(".") if x in _WIDTHS] for _, flags in _ACCESS.findall(code)
    )
    return sum(width[0] if width else 4 for width in widths)


def longest_loop(code: str) -> str:
    """From a label to the branch that goes back to it."""
    labels = {label[1]: label.start() for label in re.finditer(r"^(\.L_x_\d+):", code, re.M)}
    branches = re.finditer(r"BRA[.\w]* .*?`\((\.L_x_\d+)\)", code)
    loops = (code[labels[branch[1]] : branch.end()] for branch in branches)
    return max(loops, key=lambda loop: loop.count("DFMA"))
