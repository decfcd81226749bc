//! What was observed of the network.
