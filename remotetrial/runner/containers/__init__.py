"""Running `setup` and trials in an `image`, with Docker, Podman or Apptainer."""
