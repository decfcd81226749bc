//! Scans one address: the likely ports first, then the rest, with a greeting to each that is open.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::SetOnce;

use super::Context;
use super::sweep::{Path, sweep};
use crate::concurrent::join_limited;
use crate::facts::Need;
use crate::facts::net::address::with_port;
use crate::facts::net::greeting::Greeting;
use crate::facts::net::ports;
use crate::facts::net::scan::{OpenPort, Scan};
use crate::failure::Failure;
use crate::protocols::greeting::greet;
use crate::sockets::burst::Answers;
use sandprobe_core::StableSort;

/// Greetings that may be under way for one address. The dialer's budget may allow fewer.
const AT_ONCE: usize = 400;

/// How long the likely ports have the path to themselves.
const HEAD_START: Duration = Duration::from_millis(60);

/// With more open ports than this, a filter is suspected of accepting them.
const MAX_OPEN: usize = 4096;

impl Scan {
    /// Sweeps `ports` and greets what is open.
    pub(super) async fn of(context: &Context<'_>, at: SocketAddr, ports: Vec<u16>, path: &Path) -> Self {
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
        let greetings = std::mem::take(&mut answers.open).into_iter().map(async |port| {
            let at = with_port(at, port);
            OpenPort {
                at,
                greeting: if wanted {
                    context.greet(at, control.is_none()).await
                } else {
                    Greeting::default()
                },
            }
        });
        let mut open = join_limited(AT_ONCE, greetings).await;
        open.stable_sort_by_key(|port| port.at.port());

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
        Self {
            at,
            open,
            refused: answers.refused,
            shut: answers.failed,
            accepts_everything: control,
            tried,
            measured: answers.measured,
        }
    }
}

/// Tries ports that nothing uses. If all accept, returns what one of them says.
async fn control(context: &Context<'_>, at: SocketAddr, path: &Path) -> Option<Greeting> {
    let controls = &ports::lists().control;
    let accepted = sweep(context.dialer, at, controls.clone(), path).await.open.len() == controls.len();
    if accepted { Some(greet(context.dialer, with_port(at, controls[0])).await) } else { None }
}

/// What the scan of the likely ports has shown so far. The scan of the rest runs beside it.
#[derive(Default)]
struct FirstStep {
    /// Set when the sweep ends.
    mostly_open: SetOnce<bool>,
    /// Set when the greetings end too.
    accepts_everything: SetOnce<bool>,
}

impl FirstStep {
    async fn run(&self, context: &Context<'_>, at: SocketAddr, likely: Vec<u16>, path: &Path) -> Scan {
        let answers = sweep(context.dialer, at, likely, path).await;
        let _ = self.mostly_open.set(answers.open.len() * 2 > answers.total());
        let scan = Scan::from_answers(context, at, answers, path).await;
        let _ = self.accepts_everything.set(scan.accepts_everything.is_some());
        scan
    }

    /// Whether a filter completes every handshake, which makes a sweep of the other ports pointless.
    async fn met_a_filter(&self) -> bool {
        *self.mostly_open.wait().await && *self.accepts_everything.wait().await
    }

    /// Waits until the other ports may be swept. Returns false if they should not be.
    async fn allows_the_rest(&self, path: &Path, may_go_on: &impl AsyncFn() -> bool) -> bool {
        let _ = tokio::time::timeout(HEAD_START, self.mostly_open.wait()).await;
        // Inside this kernel all answers come within the head start. Any other path gets the time that it needs.
        if !(path.in_kernel && may_go_on().await) {
            self.mostly_open.wait().await;
        }
        let is_pointless = self.mostly_open.get().is_some() && self.met_a_filter().await;
        !is_pointless && may_go_on().await
    }
}

/// Scans the likely ports, and the rest as soon as `may_go_on` agrees. It is asked once the likely ports have
/// had a head start, and again when they are done.
pub(super) async fn in_two_steps(
    context: &Context<'_>,
    at: SocketAddr,
    (likely, rest): (Vec<u16>, Vec<u16>),
    path: &Path,
    may_go_on: impl AsyncFn() -> bool,
) -> Scan {
    let first = FirstStep::default();
    let second = async {
        match !rest.is_empty() && first.allows_the_rest(path, &may_go_on).await {
            true => second_step(context, at, rest, path, &first).await,
            false => Scan::empty(at),
        }
    };
    let (mut scan, rest) = tokio::join!(first.run(context, at, likely, path), second);
    scan.absorb(rest);
    scan
}

async fn second_step(
    context: &Context<'_>,
    at: SocketAddr,
    rest: Vec<u16>,
    path: &Path,
    first: &FirstStep,
) -> Scan {
    let turn = context.one_full_sweep.lock().await;
    let mut answers = sweep(context.dialer, at, rest, path).await;
    drop(turn);
    if first.met_a_filter().await {
        return Scan::empty(at);
    }
    // A filter may accept all but the likely ports. Greeting each of those would never end.
    if answers.open.len() > MAX_OPEN
        && let Some(control) = control(context, at, path).await
    {
        let accepted = std::mem::take(&mut answers.open);
        answers.count(Failure::Closed, accepted.len());
        answers.measured = answers.measured.without(&accepted.into_iter().collect());
        return Scan {
            accepts_everything: Some(control),
            ..Scan::from_answers(context, at, answers, path).await
        };
    }
    Scan::from_answers(context, at, answers, path).await
}
