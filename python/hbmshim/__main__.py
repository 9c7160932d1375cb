"""`python -m hbmshim` is the hbmshim command, for an environment whose bin folder is not on the PATH."""

import os
import signal
import sys

from hbmshim._command import find_command

OWN_FAILURE = 125


def main() -> None:
    try:
        command = find_command()
        # Python ignores these two, and the job would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(command, [str(command), *sys.argv[1:]])
    except OSError as error:
        print(f"hbmshim: error: {error}", file=sys.stderr)
        sys.exit(OWN_FAILURE)


if __name__ == "__main__":
    main()
