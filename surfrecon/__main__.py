"""`python -m surfrecon`."""

import sys

from surfrecon.cli import main

if __name__ == "__main__":
    sys.exit(main())
