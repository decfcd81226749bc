//! What listens on localhost, and whose it is.
