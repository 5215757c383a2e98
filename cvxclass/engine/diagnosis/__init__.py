"""Why a checked point fails: the mistake whose repair makes it pass."""
