"""The nearest nodes of rows, exactly: by tiles for dense rows, by dot products for sparse ones."""
