"""What `fwfm init` works out from the data. Users find both names in `fk.config`."""
