"""The regression of loss on a version's age."""
