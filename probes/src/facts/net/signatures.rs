//! The embedded tables by which services are identified.
