import sys
from pathlib import Path

EXPLORATION = str(Path(sys.executable).with_name("exploration"))
