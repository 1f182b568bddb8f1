"""`python -m flrwatch`."""

from flrwatch.cli import main

raise SystemExit(main())
