"""`python -m tfa_ext`."""

import sys

from tfa_ext.cli import main

if __name__ == "__main__":
    sys.exit(main())
