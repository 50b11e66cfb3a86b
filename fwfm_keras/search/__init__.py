"""The search for a better configuration, which `fwfm tune` and the pipeline's Tuner share."""
