"""``python -m cvxclass``."""

import sys

from cvxclass.cli import main

if __name__ == "__main__":
    sys.exit(main())
