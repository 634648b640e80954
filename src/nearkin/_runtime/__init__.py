"""What the whole process shares: threads, progress bars and the instruction set."""
