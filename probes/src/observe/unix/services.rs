//! The services that are known, by name and by reply.

use std::path::PathBuf;
use std::sync::LazyLock;

use sandprobe_core::data::{embedded, fits_any};
use serde::Deserialize;

use crate::facts::net::signatures::Class;
use crate::protocols::greeting::hello::Hello;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    pub activated_folders: Vec<PathBuf>,
    pub unlisted_paths: Vec<PathBuf>,
    #[serde(rename = "service")]
    pub services: Vec<Service>,
}

/// `data/sockets.toml` explains the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub product: String,
    pub class: Class,
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    pub variables: Vec<String>,
    #[serde(default)]
    pub greeting: Hello,
    #[serde(default)]
    pub replies: Vec<String>,
    pub call: Option<String>,
    #[serde(default)]
    pub relays: Vec<String>,
    #[serde(default)]
    pub wakes: bool,
    #[serde(default)]
    pub always_outside: bool,
}

pub(crate) static KNOWN: LazyLock<Known> =
    LazyLock::new(|| embedded(include_str!("../../../data/sockets.toml")));

/// The service that has this path, or this abstract name with its `@`.
pub fn named(name: &[u8]) -> Option<&'static Service> {
    KNOWN.services.iter().find(|service| fits_any(&service.names, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_are_known() {
        for (name, product) in [
            ("/var/run/docker.sock", "Docker"),
            ("/docker.sock", "Docker"),
            ("/run/user/1000/podman/podman.sock", "Podman"),
            ("/run/k3s/containerd/containerd.sock", "containerd"),
            ("/run/crio/crio.sock", "CRI-O"),
            ("/run/buildkit/buildkitd.sock", "BuildKit"),
            ("/var/snap/lxd/common/lxd/unix.socket", "LXD"),
            ("/run/libvirt/virtqemud-sock", "libvirt"),
            ("/var/lib/kubelet/device-plugins/kubelet.sock", "kubelet"),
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
                named(name.as_bytes()).map(|service| service.product.as_str()),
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
            assert!(named(name.as_bytes()).is_none(), "{name}");
        }
    }
}
