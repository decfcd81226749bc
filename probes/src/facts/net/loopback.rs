//! What listens on localhost, and whose it is.

use super::owner::Owner;
use crate::facts::Unmeasured;
use crate::observe::net::proc_tables::Listener;
use crate::observe::net::scan::OpenPort;

#[derive(Debug, Default)]
pub struct Loopback {
    pub ports: Vec<LocalPort>,
    /// What was tried, in a phrase for each address.
    pub summaries: Vec<String>,
    pub gaps: Vec<Unmeasured>,
}

#[derive(Debug)]
pub struct LocalPort {
    pub port: OpenPort,
    /// Where the kernel's table says that it is bound. A port that is forwarded from elsewhere is not listed.
    pub listener: Option<Listener>,
    pub owner: Owner,
}
