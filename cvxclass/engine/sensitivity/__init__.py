"""How an optimum moves with its problem, from the KKT system of the composite."""
