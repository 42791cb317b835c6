//! The questions that `sratio` asks, of the service or of a database file.
