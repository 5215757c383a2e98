"""Learning theory and kernel theory. Users reach these through ``cvxclass.theory``."""
