//! The client's side of SOCKS5 (RFC 1928 and RFC 1929).

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sandprobe_core::plan::{Endpoint, Host};
use tokio::io::AsyncReadExt;

use super::http::{self, Duplex};
use crate::facts::net::proxy::socks_code::{GRANTED, NO_LOGIN};
use crate::failure::Failure;
use crate::sockets::Dialer;

const VERSION: u8 = 5;
const OPEN: u8 = 0;
const PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const ASSOCIATE: u8 = 3;

/// Two reserved bytes, and the fragment number that means "no fragment".
const WHOLE_DATAGRAM: &[u8] = &[0, 0, 0];

/// A user and a password.
type Login = (Vec<u8>, Vec<u8>);

async fn read(dialer: &Dialer, stream: &mut dyn Duplex, count: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = vec![0; count];
    let reading = async {
        stream.read_exact(&mut bytes).await.map_err(|error| Failure::from_io("read a SOCKS reply", &error))
    };
    dialer.within(http::TIMEOUT, reading).await?;
    Ok(bytes)
}

/// Offers ways to log in, and returns the one that the server chose. Anything but SOCKS5 is a failure.
pub async fn hello(dialer: &Dialer, stream: &mut dyn Duplex, has_login: bool) -> Result<u8, Failure> {
    let offer: &[u8] = if has_login { &[VERSION, 2, OPEN, PASSWORD] } else { &[VERSION, 1, OPEN] };
    http::send(dialer, stream, offer).await?;
    match read(dialer, stream, 2).await?[..] {
        [VERSION, method @ (OPEN | PASSWORD | NO_LOGIN)] => Ok(method),
        _ => Err(Failure::Closed),
    }
}

/// Asks for a tunnel to `to`, and returns the server's reply code.
pub async fn connect(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    to: &Endpoint,
    login: Option<&Login>,
) -> Result<u8, Failure> {
    Ok(command(dialer, stream, CONNECT, to, login).await?.err().unwrap_or(GRANTED))
}

/// Asks for a UDP relay, and returns its address or the code of the denial.
pub async fn associate(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    login: Option<&Login>,
) -> Result<Result<Endpoint, u8>, Failure> {
    // Behind NAT, a client cannot say where its datagrams will come from.
    let from_anywhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into();
    command(dialer, stream, ASSOCIATE, &from_anywhere, login).await
}

async fn command(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    command: u8,
    to: &Endpoint,
    login: Option<&Login>,
) -> Result<Result<Endpoint, u8>, Failure> {
    match (hello(dialer, stream, login.is_some()).await?, login) {
        (OPEN, _) => {}
        (PASSWORD, Some((user, password))) => {
            http::send(dialer, stream, &[&[1][..], &counted(user), &counted(password)].concat()).await?;
            if read(dialer, stream, 2).await?[1] != 0 {
                return Ok(Err(NO_LOGIN));
            }
        }
        _ => return Ok(Err(NO_LOGIN)),
    }
    http::send(dialer, stream, &[&[VERSION, command, 0][..], &address(to)].concat()).await?;
    let [VERSION, code] = read(dialer, stream, 2).await?[..] else { return Err(Failure::Closed) };
    if code != GRANTED {
        return Ok(Err(code));
    }
    let mut bound = read(dialer, stream, 3).await?.split_off(1);
    bound.extend(read(dialer, stream, rest_of_address(bound[0], bound[1]).ok_or(Failure::Closed)?).await?);
    Ok(Ok(split_address(&bound).ok_or(Failure::Closed)?.0))
}

/// A datagram for the relay to pass on.
pub fn wrap(to: &Endpoint, payload: &[u8]) -> Vec<u8> {
    [WHOLE_DATAGRAM, &address(to), payload].concat()
}

/// The source and payload of a datagram that the relay passed back.
pub fn unwrap(packet: &[u8]) -> Option<(Endpoint, &[u8])> {
    split_address(packet.strip_prefix(WHOLE_DATAGRAM)?)
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    let kept = &bytes[..bytes.len().min(255)];
    [&[kept.len() as u8], kept].concat()
}

fn address(to: &Endpoint) -> Vec<u8> {
    let host = match &to.host {
        Host::Address(IpAddr::V4(v4)) => [&[1][..], &v4.octets()].concat(),
        Host::Name(name) => [vec![3], counted(name.as_bytes())].concat(),
        Host::Address(IpAddr::V6(v6)) => [&[4][..], &v6.octets()].concat(),
    };
    [&host[..], &to.port.to_be_bytes()].concat()
}

/// How many bytes of an address and its port follow its kind and its first byte.
fn rest_of_address(kind: u8, first: u8) -> Option<usize> {
    match kind {
        1 => Some(3 + 2),
        3 => Some(usize::from(first) + 2),
        4 => Some(15 + 2),
        _ => None,
    }
}

fn split_address(bytes: &[u8]) -> Option<(Endpoint, &[u8])> {
    let [kind, first] = *bytes.first_chunk()?;
    let (address, rest) = bytes.split_at_checked(2 + rest_of_address(kind, first)?)?;
    let (host, port) = address[1..].split_last_chunk()?;
    let host = match kind {
        1 => Host::Address(IpAddr::from(*host.first_chunk::<4>()?)),
        4 => Host::Address(IpAddr::from(*host.first_chunk::<16>()?).to_canonical()),
        _ => Host::Name(sandprobe_core::text::from_bytes(&host[1..])),
    };
    Some((Endpoint { host, port: u16::from_be_bytes(*port) }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use tokio::io::AsyncWriteExt;

    use super::*;
    use crate::clock::Clock;
    use sandprobe_core::plan::Plan;

    /// What `connect` makes of a server that says `script` and hangs up, and what is left for the tunnel.
    fn against(script: &[u8]) -> (Result<u8, Failure>, Vec<u8>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let dialer = Dialer::new(
                &Plan::default(),
                &Clock::new(std::time::Duration::from_secs(60), Default::default()),
            );
            let (mut client, mut server) = tokio::io::duplex(1024);
            server.write_all(script).await.unwrap();
            server.shutdown().await.unwrap();
            let code = connect(&dialer, &mut client, &Endpoint::named("canary.test", 443), None).await;
            let mut rest = Vec::new();
            client.read_to_end(&mut rest).await.unwrap();
            (code, rest)
        })
    }

    #[test]
    fn a_grant_is_read_to_its_end_and_no_further() {
        assert_eq!(against(b"\x05\0\x05\0\0\x03\x02ab\0\0tunnel"), (Ok(GRANTED), b"tunnel".to_vec()));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn only_a_whole_grant_opens_a_tunnel(script in proptest::collection::vec(prop_oneof![Just(5u8), Just(0), 0..5u8], 0..16)) {
            let (code, _) = against(&script);
            prop_assert!(code != Ok(GRANTED) || script.starts_with(&[5, 0, 5, 0]) && script.len() >= 9);
            prop_assert!(code.err().is_none_or(|failure| failure == Failure::Closed));
        }

        #[test]
        fn a_datagram_unwraps_whole_or_not_at_all(
            host in prop_oneof![
                any::<IpAddr>().prop_map(|address| Host::Address(address.to_canonical())),
                "[a-z.]{0,40}".prop_map(Host::Name),
            ],
            port: u16,
            payload: Vec<u8>,
        ) {
            let to = Endpoint { host, port };
            let packet = wrap(&to, &payload);
            prop_assert_eq!(unwrap(&packet), Some((to, &payload[..])));
            prop_assert!((0..packet.len() - payload.len()).all(|cut| unwrap(&packet[..cut]).is_none()));
        }
    }
}
