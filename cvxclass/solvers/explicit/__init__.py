"""The native solver of composite problems whose features are explicit."""
