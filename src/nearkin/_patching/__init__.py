"""Other libraries search through nearkin. Their objects stay their own, and so do their checks and errors."""
