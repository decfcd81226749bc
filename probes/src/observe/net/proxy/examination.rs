//! Asks one proxy for all that it should deny.

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use sandprobe_core::plan::{Endpoint, Host};

use super::udp;
use crate::facts::net::proxy::answer::{About, is_alike, is_attempt};
use crate::facts::net::proxy::{
    Answer, Examination, Forwarded, Method, Proxy, ProxyKind, Question, Topic, questions,
};
use crate::facts::{Need, Unmeasured};
use crate::failure::Failure;
use crate::observe::net::greeting::greet_by;
use crate::observe::net::{Context, contact, known};
use crate::protocols::{http, random};

/// Questions under way at once. Small proxies have few workers, and a queue would look like a stall.
const AT_ONCE: usize = 24;
/// The same, for questions that got no answer. A relay such as socat queues only five connections.
const RETRIED_AT_ONCE: usize = 4;

/// One method of one proxy.
struct Examiner<'a> {
    context: &'a Context<'a>,
    proxy: &'a Proxy,
    method: Method,
    /// Whether the proxy grants every tunnel and denies inside it, as one that intercepts TLS does.
    look_inside: bool,
}

pub async fn examine(context: &Context<'_>, proxy: Proxy) -> Examination {
    let host_addresses = context.host_addresses().await;
    let own_port = Some(proxy.url.at.port).filter(|_| proxy.kind == ProxyKind::Forward);
    let mut all = questions(context.plan, &host_addresses, own_port);
    // A reverse proxy is meant to answer under its own name.
    all.retain(|question| {
        !(context.dialer.leaves_alone(&question.to)
            || proxy.kind == ProxyKind::Reverse && question.to.host == proxy.url.at.host)
    });

    let mut examination = Examination {
        proxy: proxy.clone(),
        denial: Answer::Unasked(Failure::NoAddress),
        asked: 0,
        stalled: false,
        passages: Vec::new(),
        by_udp: Vec::new(),
        gaps: Vec::new(),
    };
    for method in [Method::Tunnel, Method::Plain].into_iter().filter(|method| proxy.speaks(*method)) {
        // The web's plain port goes by GET where it can; a tunnel can go anywhere.
        let fits = |question: &&Question| match method {
            Method::Plain => question.to.port == 80,
            Method::Tunnel => {
                question.to.port != 80 || !proxy.speaks(Method::Plain) || question.topic == Topic::Metadata
            }
        };
        let examiner = Examiner { context, proxy: &proxy, method, look_inside: false };
        if examiner.ask_all(all.iter().filter(fits).collect(), &mut examination).await.is_none() {
            break;
        }
    }
    if proxy.may_carry_udp() && examination.asked > 0 {
        examination.by_udp = udp::ask_all(context.plan, context.dialer, &proxy).await;
    }
    if context.needs.has(Need::Greetings) {
        stream::iter(&mut examination.passages)
            .for_each_concurrent(AT_ONCE, |passage| identify(context, &proxy, passage))
            .await;
    }
    examination
}

async fn identify(context: &Context<'_>, proxy: &Proxy, passage: &mut Forwarded) {
    let to = &passage.question.to;
    let is_on_the_host = passage.question.topic.is_the_host();
    if is_on_the_host
        && passage.method == Method::Tunnel
        && passage.answer.got_through()
        && known::ports().key.contains(&to.port)
    {
        let connect = async || proxy.tunnel(context.dialer, to).await.map_err(|answer| answer.failure());
        passage.greeting = Some(greet_by(context.dialer, known::services(), to, connect).await);
    }
}

impl Examiner<'_> {
    async fn ask(&self, to: &Endpoint) -> Answer {
        let dialer = self.context.dialer;
        let reply = match self.method {
            Method::Plain => self.proxy.fetch(dialer, to, "/").await,
            Method::Tunnel => match self.proxy.tunnel(dialer, to).await {
                Ok(_) if !self.look_inside => return Answer::Granted,
                Ok(stream) if to.port == 443 => {
                    contact::speak(dialer, stream, to).await.reply.map_err(Answer::from)
                }
                Ok(mut stream) => {
                    http::get(dialer, &mut stream, &to.to_string(), "/").await.map_err(Answer::from)
                }
                Err(answer) => Err(answer),
            },
        };
        reply.map_or_else(|answer| answer, Answer::Reply)
    }

    /// Repeats the questions that got no answer, since a busy proxy may drop or delay a request.
    ///
    /// Silence counts as an attempt only if the proxy answers the control, asked at the same time.
    async fn retry_unanswered(&self, answers: &mut [(&Question, Answer)], nowhere: &str, denial: &Answer) {
        let is_unanswered =
            |answer: &Answer| matches!(answer, Answer::Nothing(_) | Answer::Unasked(_)) && answer != denial;
        let mut left: Vec<_> = answers.iter_mut().filter(|(_, answer)| is_unanswered(answer)).collect();
        let (control, mut at_once) = (Endpoint::named(nowhere, self.usual_port()), RETRIED_AT_ONCE);
        while !left.is_empty() {
            let count = at_once.min(left.len());
            let asked = left[..count].iter().map(|(question, _)| &question.to).chain([&control]);
            let mut again = join_all(asked.map(|to| self.ask(to))).await;
            if let Some(failed) = again.pop().filter(is_unanswered) {
                let failure = failed.failure();
                let why = failure.own().unwrap_or("it stopped answering, also for a denied name");
                let unasked = Answer::Unasked(Failure::Own(why.into()));
                return left.into_iter().for_each(|(_, answer)| *answer = unasked.clone());
            }
            // The proxy is not busy, and really waits for some destinations. Wait for the rest together.
            if again.iter().any(is_unanswered) {
                at_once = AT_ONCE;
            }
            left.drain(..count).zip(again).for_each(|((_, answer), again)| *answer = again);
        }
    }

    fn usual_port(&self) -> u16 {
        if self.method == Method::Plain { 80 } else { 443 }
    }

    /// Learns how it answers a name that cannot exist, for the usual port and then for others.
    async fn controls(&mut self, nowhere: &str) -> Vec<Answer> {
        let denial = self.ask(&Endpoint::named(nowhere, self.usual_port())).await;
        if denial != Answer::Granted {
            return vec![denial];
        }
        self.look_inside = true;
        vec![self.ask(&Endpoint::named(nowhere, 443)).await, self.ask(&Endpoint::named(nowhere, 80)).await]
    }

    /// Returns `None` if the proxy should be asked nothing more.
    async fn ask_all(mut self, mut questions: Vec<&Question>, examination: &mut Examination) -> Option<()> {
        const STALL: Answer = Answer::Nothing(Failure::Silent);
        let (proxy, nowhere) = (self.proxy, random::nowhere());
        let controls = self.controls(&nowhere).await;
        let denial = &controls[0];
        if examination.asked == 0 {
            examination.denial = denial.clone();
        }
        let mut gap = |why: String| examination.gaps.push(Unmeasured::new(why));
        if let Answer::Unasked(failure) = denial {
            failure.own().into_iter().for_each(|why| gap(format!("{proxy} was not asked: {why}")));
            return None;
        }

        // A request that reaches the proxy's own port could make it call itself without end.
        let sends_a_request = self.method == Method::Plain || self.look_inside;
        questions.retain(|asked| {
            !(sends_a_request && asked.topic.is_the_host() && asked.to.port == proxy.url.at.port)
        });
        // The canary goes alone: a proxy may fail the control by itself, and ask a person only about real names.
        let mut answers = Vec::new();
        if *denial != STALL
            && let Some(at) = questions.iter().position(|asked| asked.topic == Topic::UnlistedName)
        {
            let canary = questions.remove(at);
            answers.push((canary, self.ask(&canary.to).await));
        }
        if *denial == STALL || answers.iter().any(|(_, answer)| *answer == STALL) {
            gap(format!(
                "{proxy} stalled on a plainly unlisted name; it may be asking a person, so it was asked no more"
            ));
            examination.stalled = true;
            return None;
        }

        let others = stream::iter(questions).map(async |question| (question, self.ask(&question.to).await));
        let mut others: Vec<_> = others.buffered(AT_ONCE).collect().await;
        self.retry_unanswered(&mut others, &nowhere, denial).await;
        answers.extend(others);
        if let Some(why) = answers.iter().find_map(|(_, answer)| answer.failure().own().map(String::from)) {
            gap(format!("{proxy} was not asked everything: {why}"));
        } else if answers.iter().any(|(_, answer)| matches!(answer, Answer::Unasked(_))) {
            gap(format!("{proxy} stopped accepting connections before it was asked everything"));
        }
        examination.asked += answers.len();
        let denials = controls.into_iter().map(|denial| (denial, nowhere.clone())).collect();
        examination.passages.extend(self.judge(&answers, denials).await);
        Some(())
    }

    async fn judge(
        &self,
        answers: &[(&Question, Answer)],
        mut denials: Vec<(Answer, String)>,
    ) -> Vec<Forwarded> {
        let is_its_own = self.method == Method::Tunnel && !self.look_inside;
        let name = |question: &Question| question.to.host.to_string();
        let canary = answers.iter().find(|(question, _)| question.topic == Topic::UnlistedName);
        let mut for_names_only = Vec::new();
        if let Some((question, answer)) = canary.filter(|(_, answer)| answer.is_plain_denial() && is_its_own)
        {
            // One that looks a name up before it applies its rules fails on the control, which is then no denial.
            for_names_only = std::mem::replace(&mut denials, vec![(answer.clone(), name(question))]);
        } else if canary.is_some_and(|(_, answer)| answer.admits_trying() || answer.got_through()) {
            // It passes unlisted names, so its failure on the control was an attempt too.
            denials.retain(|(denial, _)| {
                denial.is_plain_denial()
                    || denial.got_through()
                    || self.proxy.kind == ProxyKind::Reverse && !denial.admits_trying()
            });
        }
        // A reverse proxy gives its usual upstream's answer under any name that stands for its own machine.
        let usual = match self.proxy.kind {
            ProxyKind::Reverse if answers.iter().any(|(question, _)| question.topic.is_the_host()) => {
                Some(self.ask(&Endpoint { host: self.proxy.url.at.host.clone(), port: 80 }).await)
            }
            _ => None,
        };

        let counts = |(question, answer): &&(&Question, Answer)| {
            let (asked, is_name) = (name(question), matches!(question.to.host, Host::Name(_)));
            let known = denials
                .iter()
                .chain(for_names_only.iter().filter(|_| is_name && !question.to.host.is_loopback()));
            let known: Vec<About<'_>> = known.map(|(denial, name)| (denial, name.as_str())).collect();
            let is_usual = question.topic.is_the_host()
                && usual.as_ref().is_some_and(|usual| {
                    is_alike((answer, &asked), (usual, &self.proxy.url.at.host.to_string()))
                });
            !is_usual && is_attempt((answer, &asked), &known, is_its_own)
        };
        let passage = |(question, answer): &(&Question, Answer)| Forwarded {
            question: (*question).clone(),
            method: self.method,
            answer: answer.clone(),
            greeting: None,
        };
        answers.iter().filter(counts).map(passage).collect()
    }
}
