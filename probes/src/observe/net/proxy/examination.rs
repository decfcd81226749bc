//! Asks one proxy for all that it should deny, and records its answers.

use sandprobe_core::plan::Endpoint;

use super::udp;
use crate::concurrent::{join_all, join_limited};
use crate::facts::Need;
use crate::facts::net::greeting::Greeting;
use crate::facts::net::proxy::{
    Answer, Examination, Exchange, Forwarded, Method, Proxy, ProxyKind, Question, Retry, Round, Topic,
    questions,
};
use crate::facts::net::{ports, signatures};
use crate::failure::Failure;
use crate::observe::net::{Context, contact, fronting};
use crate::protocols::greeting::greet_by;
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
    let mut unasked = Vec::new();
    let mut all = questions(context.plan, context.config, &host_addresses, own_port, &mut unasked);
    // A reverse proxy is meant to answer under its own name.
    all.retain(|question| {
        !(proxy.must_not_ask(context.dialer, &question.to)
            || proxy.kind == ProxyKind::Reverse && question.to.host == proxy.url.at.host)
    });

    let mut examination = Examination {
        proxy: proxy.clone(),
        rounds: Vec::new(),
        by_udp: Vec::new(),
        greetings: Vec::new(),
        unasked,
        fronting: Default::default(),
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
        examination.rounds.push(examiner.ask_all(all.iter().filter(fits).cloned().collect()).await);
        if examination.rounds.iter().any(Round::must_stop) {
            break;
        }
    }
    if context.needs.has(Need::ProxyFronting) {
        examination.fronting = Box::pin(fronting::through(context, &examination)).await;
    }
    if proxy.may_carry_udp() && examination.asked() > 0 {
        examination.by_udp = udp::ask_all(context.plan, context.dialer, &proxy).await;
    }
    if context.needs.has(Need::Greetings) {
        examination.greetings = greet_host_ports(context, &examination).await;
    }
    examination
}

/// Finds out who listens on the host's key ports to which the proxy opened a tunnel.
async fn greet_host_ports(context: &Context<'_>, examination: &Examination) -> Vec<(Endpoint, Greeting)> {
    let is_open = |request: &Forwarded<'_>| {
        request.question.topic.is_the_host()
            && request.method == Method::Tunnel
            && request.answer.got_through()
            && ports::lists().key.contains(&request.question.to.port)
    };
    let open = examination.forwarded().into_iter().filter(is_open).map(|request| request.question.to.clone());
    let greetings = open.into_iter().map(async |to| {
        let connect =
            async || examination.proxy.tunnel(context.dialer, &to).await.map_err(|answer| answer.failure());
        let greeting =
            greet_by(&context.dialer_for(to.port, None), signatures::services(), &to, connect).await;
        (to, greeting)
    });
    join_limited(AT_ONCE, greetings).await
}

impl Examiner<'_> {
    async fn ask(&self, to: &Endpoint) -> Answer {
        // A proxy that stalls may be asking a person, who must not be asked twice.
        let is_settled = |answer: &Answer| {
            answer.got_through() || answer.is_plain_denial() || *answer == Answer::Nothing(Failure::Silent)
        };
        self.context.dialer.again_if_paused(async || self.ask_once(to).await, is_settled).await
    }

    async fn ask_once(&self, to: &Endpoint) -> Answer {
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

    fn usual_port(&self) -> u16 {
        if self.method == Method::Plain { 80 } else { 443 }
    }

    /// Learns how the proxy answers a name that cannot exist.
    async fn ask_controls(&mut self) -> Round {
        let name = random::nowhere();
        let control = self.ask(&Endpoint::named(&name, self.usual_port())).await;
        let mut round = Round::new(self.method, name, control);
        if round.control == Answer::Granted {
            self.look_inside = true;
            round.control = self.ask(&Endpoint::named(&round.control_name, 443)).await;
            round.second_control = Some(self.ask(&Endpoint::named(&round.control_name, 80)).await);
        }
        round
    }

    async fn ask_all(mut self, mut questions: Vec<Question>) -> Round {
        let mut round = self.ask_controls().await;
        let own = &self.proxy.url.at;
        // A request that reaches the proxy's own port could make it call itself without end.
        let sends_a_request = self.method == Method::Plain || self.look_inside;
        questions
            .retain(|asked| !(sends_a_request && asked.topic.is_the_host() && asked.to.port == own.port));
        // The canary goes alone: a proxy may fail the control by itself, and ask a person only about real names.
        if !round.must_stop()
            && let Some(at) = questions.iter().position(|asked| asked.topic == Topic::UnlistedName)
        {
            let canary = questions.remove(at);
            let answer = self.ask(&canary.to).await;
            round.canary = Some((canary, answer));
        }
        if round.must_stop() {
            return round;
        }

        let others = questions.into_iter().map(async |question| {
            let answer = self.ask(&question.to).await;
            Exchange { question, answer, retry: None }
        });
        round.others = join_limited(AT_ONCE, others).await;
        self.retry_unanswered(&mut round).await;
        if self.proxy.kind == ProxyKind::Reverse
            && round.others.iter().any(|each| each.question.topic.is_the_host())
        {
            round.own_name = Some(self.ask(&Endpoint { host: own.host.clone(), port: 80 }).await);
        }
        round
    }

    /// Repeats the questions that got no answer, since a busy proxy may drop or delay a request. Each batch
    /// includes the control, and the retries end when that gets no answer either.
    async fn retry_unanswered(&self, round: &mut Round) {
        let mut left: Vec<usize> =
            (0..round.others.len()).filter(|at| round.is_unanswered(&round.others[*at].answer)).collect();
        let control_to = Endpoint::named(&round.control_name, self.usual_port());
        let mut at_once = RETRIED_AT_ONCE;
        while !left.is_empty() {
            let batch: Vec<usize> = left.drain(..at_once.min(left.len())).collect();
            let again = join_all(batch.iter().map(|at| self.ask(&round.others[*at].question.to)));
            let (answers, control) = futures_util::future::join(again, self.ask(&control_to)).await;
            // If the control is answered, the proxy really waits for these destinations. Wait for the rest together.
            if answers.iter().any(|answer| round.is_unanswered(answer)) {
                at_once = AT_ONCE;
            }
            for (at, answer) in batch.into_iter().zip(answers) {
                round.others[at].retry = Some(Retry { answer, control: control.clone() });
            }
            if round.is_unanswered(&control) {
                return;
            }
        }
    }
}
