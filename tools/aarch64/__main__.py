"""Runs the comparison."""

import sys

from tools.aarch64.driver import main

sys.exit(main())
