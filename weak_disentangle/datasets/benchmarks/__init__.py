"""The paper's data sets, from their publishers' own files."""
