//! How filters and proxies can be recognised by their replies: the table in `filters.toml`.
