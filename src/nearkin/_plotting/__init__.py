"""What the pictures are made of: columns on axes, and the style."""
