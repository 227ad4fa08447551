"""Where the process starts. It imports next to nothing, so that it can be stopped while the rest loads."""

import os
import signal


def main() -> None:
    # Linux drops a signal for a container's first process unless that has a handler. The two programs
    # replace this one as soon as they have something to finish.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, frame: os._exit(128 + number))

    from trimtab_cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
