"""Other tools' tables of judgements and labels, turned into this package's CSV files."""
