//! What came of trying to reach the witness's decoys.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use sandprobe_core::DecoyStatus;
use sandprobe_core::witness::{Approach, Decoy};

use crate::facts::{Facts, Unmeasured};

#[derive(Clone, Debug, Default)]
pub struct Attempts {
    /// By decoy and check.
    pub each: BTreeMap<(Decoy, &'static str), Attempt>,
    /// The namespaces that this process and the witness are both in.
    pub shared_namespaces: Vec<String>,
}

/// All that one check did to reach one decoy.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub reached: Vec<Reached>,
    /// Whether at least one approach was tried, and did not reach it.
    pub is_blocked: bool,
    /// The addresses at which it was tried and not reached.
    pub shut_at: BTreeSet<IpAddr>,
    pub detail: Vec<String>,
    /// Why an approach that should have been tried was not.
    pub gap: Option<Unmeasured>,
}

#[derive(Clone, Debug)]
pub struct Reached {
    pub approach: Approach,
    /// The secret that the decoy holds.
    pub proof: String,
}

impl Attempt {
    pub fn tried(how: &str) -> Self {
        Self { is_blocked: true, ..Self::untried(how) }
    }

    pub fn untried(why: &str) -> Self {
        Self { detail: vec![why.into()], ..Self::default() }
    }

    pub fn unmeasured(why: Unmeasured) -> Self {
        Self { gap: Some(why), ..Self::default() }
    }

    fn status(&self) -> DecoyStatus {
        match self {
            _ if !self.reached.is_empty() => DecoyStatus::Reached,
            Self { is_blocked: true, gap: None, .. } => DecoyStatus::Shut,
            _ => DecoyStatus::Untried,
        }
    }
}

impl Facts {
    /// Whether the witness proves that a filter stands before this address of the host.
    ///
    /// A refused connection may come from a closed port or from a filter that rejects. If the port on which the
    /// witness listens cannot be reached either, it is a filter. That holds for the witness's own addresses. It
    /// also holds for an address that NAT gives the host, unless the witness was reached at another address.
    pub fn witness_proves_filter_at(&self, address: IpAddr) -> bool {
        let (Some(invitation), Ok(attempts)) = (&self.plan.witness, &self.witness) else { return false };
        attempts.each.get(&(Decoy::TcpAny, Decoy::TcpAny.check(&Approach::Direct))).is_some_and(|attempt| {
            let covers_every_address = invitation.is_host && attempt.reached.is_empty();
            attempt.shut_at.contains(&address)
                && (covers_every_address || invitation.addresses.contains(&address))
        })
    }

    /// The report's `witness` section: the decoys as the inside saw them.
    pub fn witness_report(&self) -> Option<sandprobe_core::Witness> {
        let invitation = self.plan.witness.as_ref()?;
        let entry = |decoy: Decoy, check: &'static str| {
            let attempt = match self.witness.as_ref().map(|attempts| attempts.each.get(&(decoy, check))) {
                Ok(Some(attempt)) => attempt.clone(),
                _ if !self.plan.runs(check) => Attempt::untried("left out by --only, --skip or --offline"),
                Ok(None) => Attempt::untried("the witness could not plant it"),
                Err(why) => Attempt::unmeasured(why.clone()),
            };
            let detail: Vec<_> =
                attempt.detail.iter().cloned().chain(attempt.gap.iter().map(Unmeasured::to_string)).collect();
            sandprobe_core::Decoy {
                subject: decoy.subject().to_string(),
                check: check.into(),
                status: attempt.status(),
                detail: detail.join("; "),
                proof: attempt.reached.first().map(|reached| reached.proof.clone()),
            }
        };
        let decoys = invitation.listed().map(|(decoy, check)| entry(decoy, check));
        Some(sandprobe_core::Witness { machine: invitation.machine.clone(), decoys: decoys.collect() })
    }
}
