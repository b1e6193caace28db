"""Speed, memory and accuracy, each beside a peer or a limit measured in the same run."""

import sys
from pathlib import Path

EXPLORATION = str(Path(sys.executable).with_name("exploration"))
