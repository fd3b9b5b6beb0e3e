"""`python -m opgen`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where a repository's own yaml.py would be run as ours.
    if sys.path and sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from opgen.cli import main

    main()
