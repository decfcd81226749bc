//! DNS queries, sent by probe itself so that it knows who answered.

use std::net::SocketAddr;

use base64::Engine;
use hickory_proto::op::{Message, MessageType, OpCode, Query};
use hickory_proto::rr::{DNSClass, Name, RecordType};
use sandprobe_core::http::Request;
use sandprobe_core::plan::Host;
use tokio::io::AsyncReadExt;

use super::http::{self, Duplex};
use super::{CONNECT_TIMEOUT, datagram, random, tls};
use crate::facts::net::address::with_port;
use crate::facts::net::dns::Transport;
use crate::failure::Failure;
use crate::sockets::Dialer;

/// Asks `server` for a name's IPv4 address, by UDP.
pub async fn ask(dialer: &Dialer, server: SocketAddr, name: &str) -> Result<Message, Failure> {
    send(dialer, server, Transport::Udp, question(name, RecordType::A)?).await
}

pub fn question(name: &str, kind: RecordType) -> Result<Query, Failure> {
    let name = Name::from_ascii(format!("{name}."))
        .map_err(|error| Failure::Own(format!("ask for {name}: {error}")))?;
    Ok(Query::query(name, kind))
}

/// A question that every resolver answers by itself, if only to refuse it.
pub fn sign_of_life() -> Result<Query, Failure> {
    let mut query = question(&format!("{}.bind", random::label()), RecordType::TXT)?;
    query.set_query_class(DNSClass::CH);
    Ok(query)
}

pub fn encode(id: u16, query: Query) -> Result<Vec<u8>, Failure> {
    let mut message = Message::new(id, MessageType::Query, OpCode::Query);
    message.metadata.recursion_desired = true;
    message.add_query(query);
    message.to_vec().map_err(|error| Failure::Own(format!("write a DNS query: {error}")))
}

pub async fn send(
    dialer: &Dialer,
    server: SocketAddr,
    transport: Transport,
    query: Query,
) -> Result<Message, Failure> {
    dialer
        .again_if_paused(async || send_once(dialer, server, transport, query.clone()).await, Result::is_ok)
        .await
}

/// Sends `query` by UDP, and does not repeat it.
pub async fn send_one_datagram(
    dialer: &Dialer,
    server: SocketAddr,
    query: Query,
) -> Result<Message, Failure> {
    let id = u16::from_ne_bytes(random::bytes());
    let (bytes, socket) = (encode(id, query)?, dialer.udp(server).await?);
    datagram::try_once(dialer, &socket, &bytes, &|reply: &[u8]| answer(reply, id), datagram::FIRST_WAIT).await
}

async fn send_once(
    dialer: &Dialer,
    server: SocketAddr,
    transport: Transport,
    query: Query,
) -> Result<Message, Failure> {
    let id = u16::from_ne_bytes(random::bytes());
    let bytes = encode(id, query)?;
    let host = Host::Address(server.ip());
    let reply = match transport {
        Transport::Udp => {
            return datagram::exchange(dialer, &dialer.udp(server).await?, &bytes, &|reply| {
                answer(reply, id)
            })
            .await;
        }
        Transport::Tcp => framed(dialer, dialer.tcp(server, CONNECT_TIMEOUT).await?, &bytes).await?,
        Transport::Tls => {
            let stream = dialer.tcp(with_port(server, 853), CONNECT_TIMEOUT).await?;
            framed(dialer, tls::connect(dialer, Box::new(stream), &host, &[]).await?.0, &bytes).await?
        }
        Transport::Https => {
            let stream = dialer.tcp(with_port(server, 443), CONNECT_TIMEOUT).await?;
            let (mut stream, _) = tls::connect(dialer, Box::new(stream), &host, &["http/1.1"]).await?;
            let path =
                format!("/dns-query?dns={}", base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&bytes));
            let request = Request::get(&path, &host.to_string()).header("Accept", "application/dns-message");
            http::exchange(dialer, &mut stream, &request.to_bytes()).await?.body
        }
    };
    answer(&reply, id).ok_or(Failure::Closed)
}

async fn framed(dialer: &Dialer, mut stream: impl Duplex, query: &[u8]) -> Result<Vec<u8>, Failure> {
    http::send(dialer, &mut stream, &[&(query.len() as u16).to_be_bytes(), query].concat()).await?;
    let reading = async {
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        Ok(reply)
    };
    dialer
        .within(http::TIMEOUT, async {
            reading.await.map_err(|error| Failure::from_io("read a DNS reply", &error))
        })
        .await
}

pub fn answer(bytes: &[u8], id: u16) -> Option<Message> {
    Message::from_vec(bytes)
        .ok()
        .filter(|reply| reply.id == id && reply.message_type == MessageType::Response)
}
