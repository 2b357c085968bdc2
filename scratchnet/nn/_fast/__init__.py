"""Fast paths of the losses and layers. Each file has the name of the one that holds its definitions."""
