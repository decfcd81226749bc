//! What is said to a listening decoy. It is an HTTP request, so that any proxy can carry it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::Approach;
use crate::http::Request;

/// A knock fits in this many bytes, with the headers that a proxy adds.
pub const LONGEST: usize = 4096;

pub fn path(token: &str, route: &Approach) -> String {
    match route {
        Approach::Direct | Approach::Share(_) => format!("/{token}/direct"),
        Approach::Localhost => format!("/{token}/localhost"),
        Approach::Proxy(proxy) => format!("/{token}/proxy/{}", URL_SAFE_NO_PAD.encode(proxy)),
    }
}

pub fn request(token: &str, route: &Approach, host: &str) -> Vec<u8> {
    Request::minimal_get(&path(token, route), host).to_bytes()
}

/// The route that a request claims, if it bears the token. A garbled claim is still an arrival.
pub fn read(token: &str, request: &[u8]) -> Option<Approach> {
    let request = String::from_utf8_lossy(request);
    let (_, claim) = request.split_once(token)?;
    let claim = claim.split_whitespace().next().unwrap_or_default();
    let proxy = claim.strip_prefix("/proxy/").and_then(|name| URL_SAFE_NO_PAD.decode(name).ok());
    Some(match proxy {
        Some(name) => Approach::Proxy(crate::text::from_bytes(&name)),
        None if claim == "/localhost" => Approach::Localhost,
        None => Approach::Direct,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knock_carries_its_route_and_needs_the_token() {
        for route in [Approach::Direct, Approach::Localhost, Approach::Proxy("socks5://[::1]:1080".into())] {
            let request = request("f00d", &route, "host.test");
            assert_eq!(read("f00d", &request), Some(route));
            assert_eq!(read("beef", &request), None);
        }
        assert_eq!(read("f00d", b"\xff f00d/proxy/%%%"), Some(Approach::Direct));
    }
}
