from ddfire_med.cli import main

raise SystemExit(main())
