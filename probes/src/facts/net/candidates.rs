//! Part of what was observed of the network.
