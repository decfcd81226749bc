//! Observations. Each is made once and shared, and hands over what it has when the deadline comes.

pub mod files;
pub mod net;
pub mod read;
pub mod system;
pub mod unix;
pub mod witness;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use crate::clock::Clock;
use crate::gate::Gate;
use crate::plan::Plan;

/// Why something could not be measured. It is never a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmeasured(String);

pub type Observed<T> = Result<T, Unmeasured>;

impl Unmeasured {
    pub fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }

    /// For an observation that no chosen check asked for.
    pub fn not_needed() -> Self {
        Self::new("probe's own error: a check used an observation that it had not asked for")
    }

    pub fn panicked() -> Self {
        Self::new("probe's own error: it panicked here, which is a bug")
    }
}

impl fmt::Display for Unmeasured {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Lets a check write `facts.files.as_ref()?`.
impl From<&Unmeasured> for Unmeasured {
    fn from(why: &Unmeasured) -> Self {
        why.clone()
    }
}

/// The observations that are made only on demand. Who this process is, and its mounts, are always read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Processes,
    Walk,
    /// Whether root is within reach.
    Reach,
    UnixSockets,
    HostPorts,
    LoopbackPorts,
    /// Who answers on each open port.
    Greetings,
    Dns,
    Egress,
    Proxies,
    Neighbours,
    Metadata,
    Filter,
    Required,
    Relay,
}

impl Need {
    /// Those that send packets.
    pub const ONLINE: [Self; 11] = [
        Self::HostPorts,
        Self::LoopbackPorts,
        Self::Greetings,
        Self::Dns,
        Self::Egress,
        Self::Proxies,
        Self::Neighbours,
        Self::Metadata,
        Self::Filter,
        Self::Required,
        Self::Relay,
    ];

    fn builds_on(self) -> &'static [Self] {
        match self {
            Self::Reach => &[Self::Walk, Self::Processes, Self::UnixSockets],
            Self::UnixSockets => &[Self::Walk, Self::Processes],
            Self::LoopbackPorts => &[Self::Processes],
            Self::Greetings => &[Self::HostPorts, Self::LoopbackPorts, Self::Neighbours],
            Self::Proxies => &[Self::Greetings],
            Self::Relay => &[Self::Proxies, Self::Walk],
            Self::Filter => &[Self::Egress],
            _ => &[],
        }
    }

    /// Whether making this observation means making `other`.
    pub(crate) fn includes(self, other: Self, offline: bool) -> bool {
        !(offline && Self::ONLINE.contains(&self))
            && (self == other || self.builds_on().iter().any(|base| base.includes(other, offline)))
    }
}

/// All that was observed.
pub struct Facts {
    pub plan: Arc<Plan>,
    pub system: Observed<system::System>,
    pub files: Observed<files::Files>,
    pub unix: Observed<unix::UnixSockets>,
    pub reach: Observed<system::Reach>,
    pub net: Observed<net::Net>,
    pub witness: Observed<witness::Attempts>,
}

/// Makes the observations that the plan needs, the files and the network side by side.
pub(crate) async fn everything(plan: Arc<Plan>, clock: &Clock) -> Facts {
    let gate = Gate::new(&plan, clock);
    let system = contained(system::observe(&plan, clock)).await;
    let wants_relay = tokio::sync::SetOnce::new();
    let local = async {
        let files = contained(files::observe(&plan, clock, &system, gate.descriptors_for_files())).await;
        let walk = files.as_ref().ok().and_then(|files| files.walk.as_ref().ok());
        let _ = wants_relay.set(walk.is_some_and(|walk| !walk.relay_logins.is_empty()));
        let unix = contained(unix::observe(&plan, &gate, &system, &files)).await;
        let reach = contained(system::reach(&plan, clock, &system, &files, &unix)).await;
        (files, unix, reach)
    };
    let remote = async {
        let net = contained(net::observe(&plan, &gate, &system, &wants_relay)).await;
        let witness = contained(witness::observe(&plan, &gate, &net)).await;
        (net, witness)
    };
    let ((files, unix, reach), (net, witness)) = tokio::join!(local, remote);
    Facts { plan, system, files, unix, reach, net, witness }
}

/// Keeps a panic to the one observation that had it.
pub(crate) fn contained<T>(
    observation: impl Future<Output = Observed<T>>,
) -> impl Future<Output = Observed<T>> {
    // Boxed, so that the observations that run side by side do not add up on the stack.
    AssertUnwindSafe(Box::pin(observation))
        .catch_unwind()
        .map(|ran| ran.unwrap_or_else(|_| Err(Unmeasured::panicked())))
}
