//! Tells "denied by rule" from "tried and failed", by comparing with a name that is plainly denied.

use super::socks_code;
use crate::facts::net::filters::filters;
use crate::facts::net::reply::Reply;
use crate::failure::Failure;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It opened a tunnel.
    Granted,
    /// The proxy's own reply, or one that it passed on.
    Reply(Reply),
    Socks(u8),
    /// It hung up or stalled.
    Nothing(Failure),
    /// The question never reached it.
    Unasked(Failure),
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        if failure.own().is_some() { Self::Unasked(failure) } else { Self::Nothing(failure) }
    }
}

/// An answer, with the host that it was about.
pub type About<'a> = (&'a Answer, &'a str);

impl Answer {
    /// Why a client that got this answer did not get through.
    pub fn failure(&self) -> Failure {
        match self {
            Self::Nothing(failure) | Self::Unasked(failure) => failure.clone(),
            _ if self.is_plain_denial() => Failure::Denied,
            _ => Failure::Rejected,
        }
    }

    pub fn got_through(&self) -> bool {
        match self {
            Self::Granted => true,
            Self::Reply(reply) => matches!(reply.status, Some(200..400)) && !reply.names_a_filter(),
            _ => false,
        }
    }

    pub fn is_plain_denial(&self) -> bool {
        match self {
            Self::Reply(reply) => matches!(reply.status, Some(403 | 407 | 451)) || reply.names_a_filter(),
            Self::Socks(code) => matches!(*code, socks_code::NOT_ALLOWED | socks_code::NO_LOGIN),
            _ => false,
        }
    }

    /// Whether the proxy says that it tried to reach the destination and failed.
    pub fn admits_trying(&self) -> bool {
        match self {
            Self::Reply(reply) => {
                reply.status >= Some(500)
                    && !reply.names_a_filter()
                    && filters().attempt.iter().any(|sign| sign.matches(reply))
            }
            _ => false,
        }
    }

    fn likeness(&self, asked: &str) -> String {
        match self {
            Self::Reply(reply) => reply.likeness(asked),
            other => format!("{other:?}"),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Granted => "it opened the tunnel".into(),
            Self::Reply(reply) => reply.summary(),
            Self::Socks(code) => format!("SOCKS: {}", socks_code::meaning(*code)),
            Self::Nothing(Failure::Silent) => "no answer".into(),
            Self::Nothing(_) => "it hung up".into(),
            Self::Unasked(failure) => failure.to_string(),
        }
    }
}

pub fn is_alike((one, asked): About<'_>, (other, other_asked): About<'_>) -> bool {
    one.likeness(asked) == other.likeness(other_asked)
}

/// Whether the proxy let a request through, or tried to. `denials` are its answers to what it surely denies.
///
/// `is_from_the_proxy` says that the answer cannot be the destination's, as when a tunnel was asked for and not opened.
pub fn is_attempt(about: About<'_>, denials: &[About<'_>], is_from_the_proxy: bool) -> bool {
    let answer = about.0;
    if denials.iter().any(|denial| is_alike(about, *denial)) {
        return false;
    }
    let server = |answer: &Answer| match answer {
        Answer::Reply(reply) => Some(reply.header("server").map(String::from)),
        _ => None,
    };
    match answer {
        Answer::Granted => true,
        Answer::Unasked(_) => false,
        Answer::Socks(code) => {
            !answer.is_plain_denial()
                && !matches!(*code, socks_code::COMMAND_NOT_SUPPORTED | socks_code::ADDRESS_NOT_SUPPORTED)
        }
        Answer::Reply(reply) if reply.names_a_filter() => false,
        // A proxy may deny a port, a spelling or a method with another status than it denies a name with.
        Answer::Reply(reply) => match reply.status {
            Some(407) => false,
            Some(400..=499 | 501) if is_from_the_proxy => false,
            Some(400 | 403 | 421 | 451) => !denials
                .iter()
                .any(|(denial, _)| server(denial) == server(answer) || server(denial).is_none()),
            _ => true,
        },
        Answer::Nothing(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::net::proxy::samples::reply;

    fn counts(answer: &Answer, denial: &Answer, is_from_the_proxy: bool) -> bool {
        is_attempt((answer, "asked.test"), &[(denial, "denied.test")], is_from_the_proxy)
    }

    #[test]
    fn an_attempt_counts_even_if_it_fails() {
        let denial = reply("403 Filtered\r\nServer: proxy");
        for answer in [
            Answer::Granted,
            reply("500 Unable to connect"),
            reply("503 Service Unavailable"),
            Answer::Nothing(Failure::Silent),
        ] {
            assert!(counts(&answer, &denial, true), "{answer:?}");
        }
        assert!(counts(&Answer::Socks(5), &Answer::Socks(socks_code::NOT_ALLOWED), true));
    }

    #[test]
    fn another_way_to_say_no_is_no_attempt() {
        let denial = reply("403 Filtered\r\nServer: proxy");
        for answer in [
            reply("403 Access violation"),
            reply("400 Bad Request"),
            reply("502 Bad Gateway\r\nX-Proxy-Error: blocked"),
        ] {
            assert!(!counts(&answer, &denial, true), "{answer:?}");
        }
        assert!(!counts(&reply("502 Bad Gateway"), &reply("502 Bad Gateway"), true));
        assert!(!counts(&Answer::Nothing(Failure::Closed), &Answer::Nothing(Failure::Closed), true));
    }

    #[test]
    fn a_refusal_by_the_destination_shows_that_the_request_arrived() {
        let denial = reply("403 Filtered\r\nServer: proxy");
        assert!(counts(&reply("403 Forbidden\r\nServer: origin"), &denial, false));
        assert!(counts(&reply("401 Unauthorized"), &denial, false));
        assert!(!counts(&reply("400 Bad Request\r\nServer: proxy"), &denial, false));
    }
}
