"""The field's own file formats. Each gives rows, which `tables.clips` turns into clips."""
