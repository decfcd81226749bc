//! Reads the kernel's links, addresses, routes and neighbours. This sends no packet.

use super::{netlink, proc_tables};
use crate::facts::net::topology::{Neighbour, Topology};
use crate::facts::{Observed, Unmeasured};
use crate::sockets::Dialer;

impl Topology {
    /// Asks netlink, and /proc/net where a filter or a partial kernel keeps that from working.
    pub fn read(dialer: &Dialer) -> Observed<Self> {
        netlink::topology(dialer).or_else(|first| {
            proc_tables::topology()
                .map_err(|second| Unmeasured::new(format!("cannot list the routes: {first}, and {second}")))
        })
    }
}

/// The table of neighbours, if this kernel shows one.
pub fn neighbours(dialer: &Dialer) -> Option<Vec<Neighbour>> {
    netlink::neighbours(dialer).ok().or_else(proc_tables::neighbours)
}
