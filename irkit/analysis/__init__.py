"""What can be known of a program without running it: the traits of ops, aliases, trip counts and cost."""
