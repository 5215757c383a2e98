"""Methods that propose a point. None of them decides whether it is optimal."""
