//! The embedded tables by which services are identified.

use std::path::PathBuf;
use std::sync::LazyLock;

use sandprobe_core::data::{embedded, fits_any};
use sandprobe_core::data_file;
use serde::Deserialize;

use super::pattern::Pattern;
use super::reply::Reply;
use crate::facts::unix::resolver;

pub fn services() -> &'static Signatures {
    static PARSED: LazyLock<Signatures> = LazyLock::new(|| embedded(&data_file!("services.toml")));
    &PARSED
}

/// The cloud metadata services.
pub fn clouds() -> &'static Signatures {
    static PARSED: LazyLock<Signatures> = LazyLock::new(|| embedded(&data_file!("metadata.toml")));
    &PARSED
}

/// The service whose Unix socket has this path, or this abstract name with its `@`.
pub fn by_socket_name(name: &[u8]) -> Option<&'static Signature> {
    services().service.iter().find(|service| fits_any(&service.socket.names, name))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signatures {
    pub host_header: Option<String>,
    #[serde(default)]
    pub activated_folders: Vec<PathBuf>,
    #[serde(default)]
    pub unlisted_paths: Vec<PathBuf>,
    pub service: Vec<Signature>,
}

/// One way to identify a service. `data/services.toml` explains the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub name: String,
    #[serde(default)]
    pub class: Class,
    pub ask: Option<String>,
    pub send: Option<String>,
    reply: Option<Pattern>,
    only_on: Option<OnlyOn>,
    #[serde(default)]
    ports: Vec<u16>,
    #[serde(default)]
    pub likely: bool,
    #[serde(default)]
    pub denied: bool,
    #[serde(default)]
    pub socket: SocketSignature,
}

/// How a listener is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Port(u16),
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnlyOn {
    Ports,
    Sockets,
}

impl Signature {
    /// Whether this entry can identify a listener there by what it says.
    pub fn fits(&self, transport: Transport) -> bool {
        self.has_pattern_for(transport) || transport == Transport::Socket && self.socket.hello != Hello::Http
    }

    /// Whether this reply to a GET, or this banner, is the service's.
    pub fn matches(&self, transport: Transport, reply: &Reply) -> bool {
        self.has_pattern_for(transport) && self.reply.as_ref().is_some_and(|pattern| pattern.matches(reply))
    }

    fn has_pattern_for(&self, transport: Transport) -> bool {
        self.reply.is_some()
            && match transport {
                Transport::Port(port) => {
                    self.only_on != Some(OnlyOn::Sockets)
                        && (self.ports.is_empty() || self.ports.contains(&port))
                }
                Transport::Socket => self.only_on != Some(OnlyOn::Ports) && self.ports.is_empty(),
            }
    }
}

/// The part of a signature that is for Unix sockets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SocketSignature {
    names: Vec<String>,
    pub variables: Vec<String>,
    pub hello: Hello,
    pub call: Option<String>,
    pub relays: Vec<String>,
    pub wakes: bool,
    pub always_outside: bool,
    pub resolves_by: Option<resolver::Protocol>,
}

/// The first message of a protocol other than HTTP. `protocols::greeting` has the bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hello {
    None,
    /// The GETs of the table.
    #[default]
    Http,
    Grpc,
    SshAgent,
    Libvirt,
    Dbus,
    X11,
    Wayland,
    /// GnuPG's protocol, in which the server speaks first.
    Assuan,
    /// A query that resolvers answer by themselves.
    Dns,
    /// A request with no question. Docker's resolver turns it down at once, but passes every query on.
    DnsStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A container or VM engine.
    Engine,
    Browser,
    /// Any other service that acts for whoever connects: key agents, editors, displays, buses.
    Bridge,
    /// A service that offers little, such as a log, or that asks for a login.
    #[default]
    Other,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_greeting_asks_for_a_token_a_credential_or_the_tabs() {
        for signature in services().service.iter().chain(&clouds().service) {
            let asked = format!("{:?} {:?}", signature.ask, signature.send).to_lowercase();
            for word in
                ["token", "credential", "identity/", "iam", "user-data", "/json/list", "upgrade", "bearer"]
            {
                assert!(!asked.contains(word), "{}: {asked}", signature.name);
            }
        }
    }

    #[test]
    fn every_entry_can_identify_something() {
        for signature in services().service.iter().chain(&clouds().service) {
            let on_a_socket = signature.ask.is_none() && !signature.socket.names.is_empty();
            let by_hello = signature.socket.hello == Hello::Dns;
            assert!(signature.reply.is_some() || on_a_socket || by_hello, "{}", signature.name);
        }
    }

    #[test]
    fn usual_names_are_known() {
        for (name, product) in [
            ("/var/run/docker.sock", "Docker"),
            ("/docker.sock", "Docker"),
            ("/run/user/1000/podman/podman.sock", "Podman"),
            ("/run/k3s/containerd/containerd.sock", "containerd"),
            ("/run/crio/crio.sock", "CRI-O"),
            ("/run/buildkit/buildkitd.sock", "BuildKit"),
            ("/var/snap/lxd/common/lxd/unix.socket", "LXD or Incus"),
            ("/run/libvirt/virtqemud-sock", "libvirt"),
            ("/var/lib/kubelet/device-plugins/kubelet.sock", "the kubelet"),
            ("/tmp/claude-mcp-browser-bridge-agent/77.sock", "Claude in Chrome"),
            ("/tmp/chrome-devtools-mcp-1000/server.sock", "chrome-devtools-mcp"),
            ("/run/user/1000/chrome-devtools-mcp/server.sock", "chrome-devtools-mcp"),
            ("/tmp/pw-1a2b3c4d/browser/browser-0a1b2c.sock", "Playwright"),
            ("/run/user/1000/playwright/cli/0a1b-default.sock", "Playwright"),
            ("/tmp/ssh-XXXXa1b2/agent.4711", "an SSH agent"),
            ("/run/user/1000/gnupg/S.gpg-agent.ssh", "an SSH agent"),
            ("/home/agent/.gnupg/S.gpg-agent", "a GPG agent"),
            ("@/tmp/.X11-unix/X0", "an X11 display"),
            ("@/tmp/dbus-a1b2c3", "D-Bus"),
            ("/run/WSL/8_interop", "WSL's launcher of Windows programs"),
        ] {
            assert_eq!(
                by_socket_name(name.as_bytes()).map(|service| service.name.as_str()),
                Some(product),
                "{name}"
            );
        }
        for name in [
            "/tmp/app/server.sock",
            "/tmp/pw-1/other/a.sock",
            "/run/postgresql/.s.PGSQL.5432",
            "/tmp/not-docker.sock",
            "/run/libvirt/libvirt-sock-ro",
        ] {
            assert!(by_socket_name(name.as_bytes()).is_none(), "{name}");
        }
    }
}
