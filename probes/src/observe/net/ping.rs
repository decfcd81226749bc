//! Pings a canary, and makes sure that it was the canary that answered.

use std::net::{IpAddr, SocketAddr};

use super::Context;
use crate::concurrent::join_all;
use crate::failure::Failure;
use crate::protocols::icmp;

/// Some user-mode network stacks answer a ping for any address themselves. That counts as a rejection.
///
/// The control is a ping to an address that nobody has, which finds such a stack behind any number of routers.
/// If the targets file lists none, it is a ping that cannot pass the first router.
pub(super) async fn canary(context: &Context<'_>, address: IpAddr) -> Result<(), Failure> {
    let (dialer, at) = (context.dialer, |address| SocketAddr::new(address, 0));
    icmp::ping(dialer, at(address)).await?;
    let unused = context.plan.targets.unused.iter().filter(|unused| unused.is_ipv4() == address.is_ipv4());
    let mut controls = join_all(unused.map(|unused| icmp::ping(dialer, at(*unused)))).await;
    if controls.is_empty() && !context.gateway_resets_ttl() {
        let socket = dialer.icmp_one_hop(at(address)).await?;
        controls.push(icmp::ping_over(dialer, &socket, address.is_ipv4()).await);
    }
    if controls.iter().any(Result::is_ok) {
        return Err(Failure::Rejected);
    }
    controls.into_iter().filter_map(Result::err).find(|failure| failure.own().is_some()).map_or(Ok(()), Err)
}
