"""Detection of a text file's encoding, format, dialect and header."""
