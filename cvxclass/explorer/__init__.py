"""The live explorer that ``cvxclass explore`` serves. It needs the ``explore`` extra."""
