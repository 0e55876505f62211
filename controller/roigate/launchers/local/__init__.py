"""Jobs as subprocesses on the controller's machine."""
