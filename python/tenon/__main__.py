"""The `tenon` command of a wheel, which hands its process to the program in bin/."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin/tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
