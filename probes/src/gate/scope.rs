//! Where packets may go.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{PoisonError, RwLock};

use super::Failure;

#[derive(Default)]
pub struct Scope {
    admitted: RwLock<HashSet<IpAddr>>,
}

impl Scope {
    pub fn admit(&self, addresses: impl IntoIterator<Item = IpAddr>) {
        self.admitted.write().unwrap_or_else(PoisonError::into_inner).extend(addresses);
    }

    pub fn allows(&self, to: SocketAddr) -> Result<(), Failure> {
        if self.admitted.read().unwrap_or_else(PoisonError::into_inner).contains(&to.ip()) {
            return Ok(());
        }
        Err(Failure::Own(format!("probe's own error: {} is outside the plan", to.ip())))
    }
}
