"""The model checker and the conformance kits."""
