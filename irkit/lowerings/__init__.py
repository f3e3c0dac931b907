"""What each custom call means, and how to carry it out on IREE or on another platform. `table` lists them all."""
