"""`python -m talaria`."""

import sys

from talaria.gateway.cli.main import main

sys.exit(main())
