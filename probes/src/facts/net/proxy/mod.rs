//! Proxies: where they are, what they are asked, and what their answers mean.
