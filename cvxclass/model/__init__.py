"""What a stated program means: its terms, its score and its composite form."""
