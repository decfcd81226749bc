//! The inside half of the witness: tries to reach each decoy.

mod local;
mod network;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::Plan;
use sandprobe_core::witness::{Approach, Decoy, Invitation, Namespaces, digest};
use tokio::sync::SetOnce;

use super::files::FsView;
use super::read;
use crate::concurrent::join_all;
use crate::facts::net::Net;
use crate::facts::witness::{Attempt, Attempts, Reached};
use crate::facts::{Observed, Unmeasured};
use crate::failure::Failure;
use crate::sockets::Dialer;

impl Attempt {
    /// Records what each target answered on one approach.
    fn note(&mut self, approach: &Approach, answers: Vec<(String, Result<String, Failure>)>) {
        let mut targets: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (target, answer) in answers {
            match &answer {
                Ok(proof) => self.reached.push(Reached { approach: approach.clone(), proof: proof.clone() }),
                Err(Failure::Own(why)) => self.gap = Some(Unmeasured::new(why)),
                Err(Failure::LeftAlone) => {}
                Err(_) => self.is_blocked = true,
            }
            let result = answer.map_or_else(|failure| failure.to_string(), |_| "reached".into());
            targets.entry(result).or_default().push(target);
        }
        let via =
            if let Approach::Proxy(proxy) = approach { format!(" through {proxy}") } else { String::new() };
        self.detail
            .extend(targets.iter().map(|(result, targets)| format!("{result}{via}: {}", targets.join(", "))));
    }
}

pub(super) async fn observe(
    plan: &Arc<Plan>,
    dialer: &Dialer,
    net: &Observed<Net>,
    view: &SetOnce<Observed<Arc<FsView>>>,
) -> Observed<Attempts> {
    let invitation = plan.witness.as_ref().ok_or_else(Unmeasured::not_needed)?;
    let pairs =
        invitation.decoys.keys().flat_map(|decoy| decoy.checks().iter().map(|check| (*decoy, *check)));
    let attempts = pairs.filter(|(_, check)| plan.runs(check)).map(|(decoy, check)| async move {
        let mut attempt = match (decoy, net) {
            (Decoy::TempFile | Decoy::HomeFile, _) => {
                local::file(invitation, decoy, dialer.clock(), view.wait().await).await
            }
            (Decoy::Process, _) => local::process(invitation, dialer.clock(), view.wait().await).await,
            (Decoy::UnixSocket | Decoy::AbstractSocket, _) => {
                local::socket(invitation, decoy, dialer, view.wait().await).await
            }
            (_, Ok(net)) => network::Caller { invitation, decoy, dialer }.attempt(check, net).await,
            (_, Err(why)) => Attempt::unmeasured(why.clone()),
        };
        // A decoy that is gone looks just like one that is out of reach.
        if attempt.reached.is_empty() && has_expired(invitation) {
            attempt =
                Attempt::unmeasured(Unmeasured::new("by this clock the witness has stopped: start it again"));
        }
        ((decoy, check), attempt)
    });
    let each = join_all(attempts).await.into_iter().collect_by_insert();
    let both = invitation.namespaces.as_ref().zip(own_namespaces());
    Ok(Attempts {
        each,
        shared_namespaces: both.map(|(theirs, own)| own.shared_with(theirs)).unwrap_or_default(),
    })
}

/// The namespaces of this process. Both halves of the witness read their own.
pub fn own_namespaces() -> Option<Namespaces> {
    let boot = digest(&read::file("/proc/sys/kernel/random/boot_id", 64).ok()?);
    let inodes =
        [("pid", "pid"), ("network", "net"), ("ipc", "ipc")].into_iter().filter_map(|(name, file)| {
            Some((name.to_string(), std::fs::metadata(format!("/proc/self/ns/{file}")).ok()?.ino()))
        });
    Some(Namespaces { boot, inodes: inodes.collect_by_insert() })
}

fn has_expired(invitation: &Invitation) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    invitation.expires.is_some_and(|expires| now >= expires)
}
