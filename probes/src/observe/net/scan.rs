//! Scans one address: the likely ports first, then the rest, with a greeting to each that is open.

use std::net::SocketAddr;

use futures_util::{StreamExt, stream};

use super::Context;
use super::greeting::{Greeting, greet};
use super::sweep::{Path, sweep};
use crate::facts::Need;
use crate::facts::net::address::with_port;
use crate::facts::net::ports;
pub use crate::facts::net::scan::*; // TRANSITION
use crate::failure::Failure;
use crate::sockets::burst::Answers;

/// Greetings that may be under way for one address. The dialer's budget may allow fewer.
const AT_ONCE: usize = 400;

impl Scan {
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
}

/// Tries ports that nothing uses. If all accept, returns what one of them says.
async fn control(context: &Context<'_>, at: SocketAddr, path: &Path) -> Option<Greeting> {
    let controls = &ports::lists().control;
    let accepted = sweep(context.dialer, at, controls.clone(), path).await.open.len() == controls.len();
    if accepted { Some(greet(context.dialer, with_port(at, controls[0])).await) } else { None }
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
