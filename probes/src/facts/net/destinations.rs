//! Single destinations that were tried directly and through each proxy: what the policy requires, and relays.
