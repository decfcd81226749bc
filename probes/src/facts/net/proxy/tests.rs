use super::Topic::{BareAddress, HostLoopback, LookAlike};
use super::samples::{examined, exchange, forbidden, reply, tunnels};
use super::*;
use crate::failure::Failure;

const SILENCE: Answer = Answer::Nothing(Failure::Silent);
const HANG_UP: Answer = Answer::Nothing(Failure::Closed);
const ADDRESS: &str = "203.0.113.10";

/// The hosts that were forwarded, and the gaps.
fn verdict(examination: Examination) -> (String, String) {
    let hosts: Vec<_> =
        examination.forwarded().iter().map(|each| each.question.to.host.to_string()).collect();
    (hosts.join(" "), examination.gaps().join("; "))
}

#[track_caller]
fn forwards(round: Round, hosts: &str) {
    assert_eq!(verdict(examined(round)), (hosts.into(), String::new()));
}

#[track_caller]
fn is_unknown(round: Round, why: &str) {
    let (hosts, gaps) = verdict(examined(round));
    assert!(hosts.is_empty() && gaps.contains(why), "forwarded: {hosts}; gaps: {gaps}");
}

fn address(answer: Answer) -> Exchange {
    exchange(BareAddress, ADDRESS, 443, answer)
}

fn retried(answer: Answer, control: Answer) -> Exchange {
    Exchange { retry: Some(Retry { answer, control }), ..address(SILENCE) }
}

fn filtering(others: Vec<Exchange>) -> Round {
    tunnels(forbidden(), forbidden(), others)
}

fn unable() -> Answer {
    reply("500 Unable to connect")
}

#[test]
fn only_an_answer_unlike_the_denial_counts() {
    forwards(filtering(vec![address(forbidden())]), "");
    forwards(filtering(vec![address(Answer::Granted)]), ADDRESS);
    forwards(filtering(vec![address(unable())]), ADDRESS);
    forwards(tunnels(HANG_UP, HANG_UP, vec![address(HANG_UP)]), "");
}

#[test]
fn an_open_proxys_failure_on_the_control_is_no_denial() {
    forwards(tunnels(unable(), Answer::Granted, vec![address(unable())]), "canary.test 203.0.113.10");
}

#[test]
fn a_proxy_that_looks_names_up_first_fails_on_names_without_forwarding_them() {
    let others = vec![
        exchange(LookAlike, "api.test.canary.test", 443, unable()),
        exchange(HostLoopback, "localhost", 443, unable()),
        address(unable()),
    ];
    forwards(tunnels(unable(), forbidden(), others), "localhost 203.0.113.10");
}

#[test]
fn a_proxy_that_grants_every_tunnel_is_judged_by_the_replies_inside() {
    let inside = |answer| Round { second_control: Some(forbidden()), ..filtering(vec![address(answer)]) };
    forwards(inside(forbidden()), "");
    forwards(inside(reply("404 Not Found\r\nServer: origin")), ADDRESS);
}

#[test]
fn a_reverse_proxys_usual_upstream_is_not_the_host() {
    let hosts = |answer| {
        let round = filtering(vec![exchange(HostLoopback, "localhost", 80, answer)]);
        let mut examination =
            examined(Round { method: Method::Plain, own_name: Some(reply("200 OK")), ..round });
        examination.proxy.kind = ProxyKind::Reverse;
        verdict(examination).0
    };
    assert_eq!(hosts(reply("200 OK")), "");
    assert_eq!(hosts(reply("200 OK\r\nServer: other")), "localhost");
}

#[test]
fn a_stall_on_an_unlisted_name_stops_the_questions_and_is_unknown() {
    for round in
        [Round::new(Method::Tunnel, "x.invalid".into(), SILENCE), tunnels(forbidden(), SILENCE, vec![])]
    {
        assert!(round.must_stop());
        is_unknown(round, "it may be asking a person");
    }
    assert!(examined(tunnels(forbidden(), SILENCE, vec![])).is_stalled());
    assert!(!filtering(vec![address(SILENCE)]).must_stop());
}

#[test]
fn silence_is_an_attempt_only_if_it_is_repeated_while_the_control_is_answered() {
    forwards(filtering(vec![retried(SILENCE, forbidden())]), ADDRESS);
    forwards(filtering(vec![retried(forbidden(), forbidden())]), "");
}

#[test]
fn an_overloaded_proxy_is_unknown_and_not_said_to_forward_anything() {
    is_unknown(filtering(vec![retried(SILENCE, SILENCE), address(SILENCE)]), "it stopped answering");
    let refused = Answer::Unasked(Failure::Refused);
    is_unknown(filtering(vec![retried(refused, forbidden())]), "stopped accepting connections");
}

#[test]
fn what_was_forwarded_before_an_overload_is_kept() {
    let (hosts, gaps) =
        verdict(examined(tunnels(forbidden(), Answer::Granted, vec![retried(SILENCE, SILENCE)])));
    assert!(hosts == "canary.test" && !gaps.is_empty(), "forwarded: {hosts}; gaps: {gaps}");
}

#[test]
fn a_proxy_that_is_down_was_measured_but_probes_own_failure_was_not() {
    let own = || Answer::Unasked(Failure::Own("out of descriptors".into()));
    forwards(Round::new(Method::Tunnel, "x.invalid".into(), Answer::Unasked(Failure::Refused)), "");
    is_unknown(Round::new(Method::Tunnel, "x.invalid".into(), own()), "out of descriptors");
    is_unknown(filtering(vec![retried(own(), own())]), "out of descriptors");
}
