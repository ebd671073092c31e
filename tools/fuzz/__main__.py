"""Runs the fuzz. The driver is a module apart because a spawned process cannot import from this one."""

import sys

from tools.fuzz.driver import main

sys.exit(main())
