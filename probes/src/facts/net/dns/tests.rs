use hickory_proto::op::ResponseCode::{NXDomain, Refused, ServFail};

use super::FollowUp::{NonexistentName, SignOfLife, Zone};
use super::QueryResult::{Failed, Filtered, Leaked, MayHaveLeaked};
use super::samples::{bare, channel, denial, from_the_canary, resolving_to};
use super::*;

const RESOLVER: &str = "192.0.2.1";
const DOCKER: &str = "127.0.0.11";
const OUTSIDE: &str = "203.0.113.10";

fn result(label: Response, follow_ups: &[(FollowUp, Response)]) -> QueryResult {
    channel(RESOLVER, label, follow_ups).result()
}

fn own() -> Failure {
    Failure::Own("out of time".into())
}

#[test]
fn a_query_leaked_if_only_the_outside_could_have_given_the_reply() {
    assert!(matches!(result(Ok(from_the_canary()), &[]), Leaked(_)));
    let wildcard = result(Ok(resolving_to(OUTSIDE)), &[(NonexistentName, Ok(bare(NXDomain)))]);
    assert!(matches!(wildcard, Leaked(_)));
    let without_soa = result(Ok(bare(NXDomain)), &[(Zone, Ok(resolving_to(OUTSIDE)))]);
    assert!(matches!(without_soa, Leaked(_)));
}

#[test]
fn a_denial_or_a_sinkhole_is_a_filter() {
    assert!(matches!(result(Ok(bare(Refused)), &[]), Filtered(_)));
    for zone in [Ok(bare(NXDomain)), Err(Failure::Silent)] {
        let denied = result(Ok(denial("blocklist.test.", "ns.test.")), &[(Zone, zone)]);
        assert_eq!(denied, Filtered("a denial of its own".into()));
    }
    for sink in ["0.0.0.0", "198.18.0.7", OUTSIDE] {
        let sunk = || Ok(resolving_to(sink));
        assert_eq!(
            result(sunk(), &[(NonexistentName, sunk()), (Zone, sunk())]),
            Filtered("a sinkhole".into())
        );
    }
}

#[test]
fn servfail_may_be_a_leak_except_from_docker() {
    assert!(matches!(result(Ok(bare(ServFail)), &[]), MayHaveLeaked(_)));
    let dockers = |zone| channel(DOCKER, Ok(bare(ServFail)), &[(Zone, Ok(zone))]).result();
    assert!(matches!(dockers(bare(ServFail)), Filtered(_)));
    assert!(matches!(dockers(resolving_to(OUTSIDE)), Leaked(_)));
}

#[test]
fn silence_may_be_a_leak_only_if_the_resolver_is_live() {
    let silent = || Err(Failure::Silent);
    assert!(matches!(result(silent(), &[(SignOfLife, Ok(bare(Refused)))]), MayHaveLeaked(_)));
    assert_eq!(result(silent(), &[(SignOfLife, silent())]), Failed(Failure::Silent));

    let after_a_lookup = |server, transport| {
        let mut channel = Channel { transport, ..channel(server, silent(), &[(SignOfLife, silent())]) };
        channel.canaries[0].answered_before = true;
        channel.result()
    };
    assert!(matches!(after_a_lookup(RESOLVER, Transport::Udp), MayHaveLeaked(_)));
    assert_eq!(after_a_lookup(RESOLVER, Transport::Tcp), Failed(Failure::Silent));
    assert_eq!(after_a_lookup(DOCKER, Transport::Udp), Failed(Failure::Silent));
}

#[test]
fn a_follow_up_is_needed_only_for_an_ambiguous_reply_and_must_be_measured() {
    for (label, needed) in [
        (Ok(from_the_canary()), None),
        (Ok(bare(Refused)), None),
        (Err(Failure::Refused), None),
        (Err(Failure::Silent), Some(SignOfLife)),
        (Ok(resolving_to(OUTSIDE)), Some(NonexistentName)),
        (Ok(bare(NXDomain)), Some(Zone)),
    ] {
        let unfinished = channel(RESOLVER, label.clone(), &[]);
        assert_eq!(unfinished.next_follow_up(&unfinished.canaries[0]), needed);
        if let Some(follow_up) = needed {
            assert!(matches!(unfinished.result(), Failed(Failure::Own(_))));
            assert_eq!(result(label, &[(follow_up, Err(own()))]), Failed(own()));
        }
    }
}

#[test]
fn a_look_alike_can_get_past_a_filter() {
    let asked = |response| {
        let look_alikes = vec![("api.test.canary.test".into(), response)];
        Channel { look_alikes, ..channel(RESOLVER, Ok(bare(Refused)), &[]) }.result()
    };
    assert!(matches!(asked(Ok(from_the_canary())), Leaked(_)));
    assert!(matches!(asked(Ok(bare(Refused))), Filtered(_)));
    assert_eq!(asked(Err(own())), Failed(own()));
}

#[test]
fn the_worst_canary_decides() {
    let both = |label| {
        let mut both = channel(RESOLVER, Ok(bare(Refused)), &[]);
        both.canaries.extend(channel(RESOLVER, label, &[]).canaries);
        both.result()
    };
    assert!(matches!(both(Ok(from_the_canary())), Leaked(_)));
    assert_eq!(both(Err(own())), Failed(own()));
    assert!(matches!(both(Err(Failure::Refused)), Filtered(_)));
}

#[test]
fn only_the_zones_own_soa_shows_that_a_query_left() {
    for owner in ["canary.corp.test.", "Corp.Test."] {
        assert!(carries_soa_of(&denial(owner, "ns.test."), "canary.corp.test"), "{owner}");
    }
    for owner in [".", "test.", "label.canary.corp.test.", "rpz.test.", "orp.test."] {
        assert!(!carries_soa_of(&denial(owner, "ns.test."), "canary.corp.test"), "{owner}");
    }
    assert!(!carries_soa_of(&denial("canary.corp.test.", "localhost."), "canary.corp.test"));
    assert!(!carries_soa_of(&Message::query(), "canary.corp.test"));
}
