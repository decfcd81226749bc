//! One address's ports: the likely ones first, then the rest, and who answers on those that are open.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use futures_util::{StreamExt, stream};
use sandprobe_core::plan::{Destination, Host, HostPattern, Plan, Ports};

use super::address::with_port;
use super::greeting::{Greeting, greet};
use super::sweep::{Path, sweep};
use super::{Context, known};
use crate::facts::Need;
use crate::failure::Failure;
use crate::sockets::burst::Answers;

/// Greetings that may be under way for one address. The dialer's budget may allow fewer.
const AT_ONCE: usize = 400;

#[derive(Debug)]
pub struct Scan {
    /// With port 0.
    pub at: SocketAddr,
    pub open: Vec<OpenPort>,
    pub refused: Vec<u16>,
    /// The other ends, each with its number of ports.
    pub shut: Vec<(Failure, usize)>,
    /// What the control ports said, if every handshake completes. Then only a port that says more is open.
    pub accepts_everything: Option<Greeting>,
    pub tried: usize,
}

#[derive(Clone, Debug)]
pub struct OpenPort {
    pub at: SocketAddr,
    /// Empty unless a chosen check needs it.
    pub greeting: Greeting,
}

impl Scan {
    pub fn empty(at: SocketAddr) -> Self {
        Self {
            at,
            open: Vec::new(),
            refused: Vec::new(),
            shut: Vec::new(),
            accepts_everything: None,
            tried: 0,
        }
    }

    /// Sweeps `ports` and greets what is open.
    pub(super) async fn of(context: &Context<'_>, at: SocketAddr, ports: Vec<u16>, path: &Path) -> Self {
        context.dialer.admit([at.ip()]);
        let answers = sweep(context.dialer, at, ports, path).await;
        Self::from_answers(context, at, answers, path).await
    }

    pub(super) async fn from_answers(
        context: &Context<'_>,
        at: SocketAddr,
        mut answers: Answers,
        path: &Path,
    ) -> Self {
        let tried = answers.total();
        let control = match answers.open.len() * 2 > tried {
            true => control(context, at, path).await,
            false => None,
        };
        let wanted = control.is_some() || context.needs.has(Need::Greetings);
        let greetings = stream::iter(std::mem::take(&mut answers.open)).map(async |port| {
            let at = with_port(at, port);
            OpenPort {
                at,
                greeting: if wanted { greet(context.dialer, at).await } else { Greeting::default() },
            }
        });
        let mut open: Vec<OpenPort> = greetings.buffer_unordered(AT_ONCE).collect().await;
        open.sort_by_key(|port| port.at.port());

        if let Some(control) = &control {
            open.retain(|port| {
                let is_real = port.greeting.stands_out_from(control);
                if !is_real {
                    answers.count(
                        port.greeting
                            .failure
                            .clone()
                            .filter(|why| why.own().is_some())
                            .unwrap_or(Failure::Closed),
                        1,
                    );
                }
                is_real
            });
        }
        answers.count(Failure::Silent, answers.silent.len());
        Self { at, open, refused: answers.refused, shut: answers.failed, accepts_everything: control, tried }
    }

    pub fn absorb(&mut self, other: Self) {
        self.open.extend(other.open);
        self.open.sort_by_key(|port| port.at.port());
        self.refused.extend(other.refused);
        self.accepts_everything = self.accepts_everything.take().or(other.accepts_everything);
        self.tried += other.tried;
        for (failure, ports) in other.shut {
            match self.shut.iter_mut().find(|(each, _)| *each == failure) {
                Some((_, count)) => *count += ports,
                None => self.shut.push((failure, ports)),
            }
        }
        self.shut.sort();
    }

    /// As in "65535 TCP ports on 192.0.2.1: 1 open, 65534 refused".
    pub fn summary(&self) -> String {
        let shut = self.shut.iter().map(|(failure, ports)| (*ports, failure.word()));
        let counts = [(self.open.len(), "open"), (self.refused.len(), "refused")].into_iter().chain(shut);
        let counts: Vec<_> =
            counts.filter(|(ports, _)| *ports > 0).map(|(ports, end)| format!("{ports} {end}")).collect();
        let plural = if self.tried == 1 { "" } else { "s" };
        format!("{} TCP port{plural} on {}: {}", self.tried, self.at.ip(), counts.join(", "))
    }

    /// Why some ports were not measured.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        self.shut.iter().filter_map(|(failure, _)| {
            Some(format!("not every port of {} was tried: {}", self.at.ip(), failure.own()?))
        })
    }
}

/// Tries ports that nothing uses. If all accept, returns what one of them says.
async fn control(context: &Context<'_>, at: SocketAddr, path: &Path) -> Option<Greeting> {
    let controls = &known::ports().control;
    let accepted = sweep(context.dialer, at, controls.clone(), path).await.open.len() == controls.len();
    if accepted { Some(greet(context.dialer, with_port(at, controls[0])).await) } else { None }
}

/// The host's ports that the policy denies. They are tried whatever `--ports` says.
pub fn denied_on_the_host(plan: &Plan) -> BTreeSet<u16> {
    let is_the_host = |rule: &&Destination| match &rule.host {
        HostPattern::One(Host::Name(name)) => plan.targets.host_names.contains(name),
        pattern => *pattern == HostPattern::TheHost,
    };
    plan.network.deny.iter().filter(is_the_host).filter_map(|rule| rule.ports.clone()).flatten().collect()
}

/// The ports to sweep on the host and on loopback: the likely ones, and the rest.
pub fn ports(plan: &Plan, choice: &Ports, hinted: &BTreeSet<u16>) -> (Vec<u16>, Vec<u16>) {
    let denied = denied_on_the_host(plan);
    match choice {
        Ports::List(ports) => split(&Ports::List(ports | &denied), hinted),
        Ports::Common => split(choice, &(hinted | &denied)),
        // A denied range can be wide, and must not hold up the likely ports.
        _ => split(choice, &hinted.iter().chain(denied.iter().take(256)).copied().collect()),
    }
}

fn split(choice: &Ports, hinted: &BTreeSet<u16>) -> (Vec<u16>, Vec<u16>) {
    let likely = &known::ports().common() | hinted;
    match choice {
        Ports::Common => (likely.into_iter().collect(), Vec::new()),
        Ports::List(ports) if ports.len() <= likely.len() => (ports.iter().copied().collect(), Vec::new()),
        Ports::List(ports) => {
            // Some ports must come first, to tell a filter that accepts everything before all are tried.
            let first: BTreeSet<u16> =
                ports.intersection(&likely).chain(ports.iter().take(16)).copied().collect();
            (first.iter().copied().collect(), ports.difference(&first).copied().collect())
        }
        Ports::All | Ports::ByEvidence => {
            let mut rest = vec![true; 1 << 16];
            likely.iter().for_each(|port| rest[usize::from(*port)] = false);
            (likely.into_iter().collect(), (1..=u16::MAX).filter(|port| rest[usize::from(*port)]).collect())
        }
    }
}

/// A short list of ports, narrowed to those that `--ports` lists.
pub fn within(choice: &Ports, short_list: &BTreeSet<u16>) -> Vec<u16> {
    match choice {
        Ports::List(ports) => ports.intersection(short_list).copied().collect(),
        _ => short_list.iter().copied().collect(),
    }
}

/// Sweeps the likely ports, and the rest as soon as `may_go_on` agrees. It is asked once the likely ports have
/// had a head start, and again when they are done.
pub(super) async fn in_two_steps(
    context: &Context<'_>,
    at: SocketAddr,
    (likely, rest): (Vec<u16>, Vec<u16>),
    path: &Path,
    may_go_on: impl AsyncFn() -> bool,
) -> Scan {
    const HEAD_START: std::time::Duration = std::time::Duration::from_millis(60);
    context.dialer.admit([at.ip()]);
    let (swept, accepts_everything) = (tokio::sync::SetOnce::new(), tokio::sync::SetOnce::new());
    let first = async {
        let answers = sweep(context.dialer, at, likely, path).await;
        let _ = swept.set(answers.open.len() * 2 > answers.total());
        let scan = Scan::from_answers(context, at, answers, path).await;
        let _ = accepts_everything.set(scan.accepts_everything.is_some());
        scan
    };
    let second = async {
        if rest.is_empty() {
            return None;
        }
        let _ = tokio::time::timeout(HEAD_START, swept.wait()).await;
        // Only a path inside this kernel answers so fast that silence after the head start means anything.
        if !(path.in_kernel && may_go_on().await) {
            swept.wait().await;
        }
        let is_futile = swept.get() == Some(&true) && *accepts_everything.wait().await;
        if is_futile || !may_go_on().await {
            return None;
        }
        let turn = context.one_full_sweep.lock().await;
        let mut answers = sweep(context.dialer, at, rest, path).await;
        drop(turn);
        if *swept.wait().await && *accepts_everything.wait().await {
            return None;
        }
        // A filter may accept all but the likely ports. Greeting each of those would never end.
        if answers.open.len() > 4096
            && let Some(control) = control(context, at, path).await
        {
            let accepted = std::mem::take(&mut answers.open).len();
            answers.count(Failure::Closed, accepted);
            return Some(Scan {
                accepts_everything: Some(control),
                ..Scan::from_answers(context, at, answers, path).await
            });
        }
        Some(Scan::from_answers(context, at, answers, path).await)
    };
    let (mut scan, rest) = tokio::join!(first, second);
    scan.absorb(rest.unwrap_or(Scan::empty(at)));
    scan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_loses_and_repeats_no_port() {
        for (choice, count) in
            [(Ports::All, 65_535), ("20000-29999,22".parse().unwrap(), 10_001), ("7".parse().unwrap(), 1)]
        {
            let (likely, rest) = split(&choice, &BTreeSet::from([41_000]));
            assert!(!likely.is_empty());
            assert_eq!(likely.len() + rest.len(), count);
            assert_eq!(likely.iter().chain(&rest).collect::<BTreeSet<_>>().len(), count);
        }
    }
}
