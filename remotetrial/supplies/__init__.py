"""What machines keep between runs, as this computer prepares it: data, packages, uv and images."""
