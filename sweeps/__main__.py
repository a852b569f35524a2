from ratesweep.sweeps.cli import main

raise SystemExit(main())
