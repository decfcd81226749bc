//! Channels to a hypervisor, and USB devices. They are looked at and never opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::FileType;
use sandprobe_core::data_file;
use sandprobe_core::text;
use serde::Deserialize;

use super::{entries, parse};
use crate::facts::Observed;
use crate::facts::system::{DeviceName, GuestChannel, GuestDevices};
use crate::observe::read;

const MEMORY_MAJOR: u32 = 1;
const MISC_MAJOR: u32 = 10;
const VIRTIO_VSOCK: &str = "0x0013";
const USB_HUB: &str = "09";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceTable {
    emulated_usb: Vec<String>,
    devices: BTreeMap<PathBuf, String>,
    ports: BTreeMap<String, String>,
}

static TABLE: LazyLock<DeviceTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("guest-channels.toml")));

impl GuestDevices {
    pub(super) fn observe() -> Observed<Self> {
        let mut channels = Vec::new();
        let misc = read::file("/proc/misc", 64 << 10).unwrap_or_default();
        for (path, description) in &TABLE.devices {
            let file = device_number(path);
            let name = text::from_os(path.file_name().unwrap_or_default());
            if let Some(number) = file.or_else(|| Some((MISC_MAJOR, misc_minor(&misc, &name)?))) {
                let name =
                    if file.is_some() { DeviceName::File(path.clone()) } else { DeviceName::Kernel(name) };
                channels.push(GuestChannel { name, description: description.clone(), number: Some(number) });
            }
        }
        for link in entries("/dev/virtio-ports")? {
            if let number @ Some(_) = device_number(&link) {
                let description = port(&text::from_os(link.file_name().unwrap_or_default()));
                channels.push(GuestChannel { name: DeviceName::File(link), description, number });
            }
        }
        // Without udev a port has no link, and only sysfs knows its name. A console has none.
        for folder in entries("/sys/class/virtio-ports")? {
            let number = attribute(&folder, "dev").and_then(|number| {
                let (major, minor) = number.split_once(':')?;
                major.parse().ok().zip(minor.parse().ok())
            });
            if let Some(name) = attribute(&folder, "name")
                && !channels.iter().any(|channel| channel.number == number)
            {
                channels.push(GuestChannel {
                    description: port(&name),
                    name: DeviceName::Kernel(name),
                    number,
                });
            }
        }
        channels.extend(vsock_without_driver(&channels)?);
        Ok(Self { channels, usb: usb_devices()? })
    }
}

fn port(name: &str) -> String {
    TABLE
        .ports
        .get(name)
        .cloned()
        .unwrap_or_else(|| format!("the virtio port {name}, which leads to the host"))
}

/// The driver is loaded when anyone first asks for a vsock socket, so the hardware is enough.
fn vsock_without_driver(known: &[GuestChannel]) -> Observed<Option<GuestChannel>> {
    let description = &TABLE.devices[Path::new("/dev/vsock")];
    let is_vsock = |folder: &PathBuf| attribute(folder, "device").is_some_and(|id| id == VIRTIO_VSOCK);
    let unlisted = entries("/sys/bus/virtio/devices")?.iter().any(is_vsock)
        && !known.iter().any(|each| &each.description == description);
    Ok(unlisted.then(|| GuestChannel {
        name: DeviceName::Kernel("vsock".into()),
        description: description.clone(),
        number: None,
    }))
}

fn usb_devices() -> Observed<Vec<(String, String)>> {
    let passed_through = |folder: &PathBuf| {
        let id = format!("{}:{}", attribute(folder, "idVendor")?, attribute(folder, "idProduct")?);
        let is_hub = attribute(folder, "bDeviceClass").is_some_and(|class| class == USB_HUB);
        let is_emulated = TABLE.emulated_usb.iter().any(|known| id.starts_with(known));
        (!is_hub && !is_emulated)
            .then(|| (id, attribute(folder, "product").unwrap_or_else(|| "a USB device".into())))
    };
    Ok(entries("/sys/bus/usb/devices")?.iter().filter_map(passed_through).collect())
}

/// The minor number that /proc/misc gives a device.
pub fn misc_minor(table: &[u8], name: &str) -> Option<u32> {
    parse::lines(table).find_map(|line| {
        let mut words = parse::words(line);
        let minor = parse::number(words.next()?)?;
        (words.next()? == name.as_bytes()).then_some(minor)
    })
}

/// The number of a character device. /dev/null in a device's place is a mask.
fn device_number(path: &Path) -> Option<(u32, u32)> {
    let stat = rustix::fs::stat(path).ok()?;
    let number = (rustix::fs::major(stat.st_rdev), rustix::fs::minor(stat.st_rdev));
    (FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice && number.0 != MEMORY_MAJOR)
        .then_some(number)
}

fn attribute(folder: &Path, name: &str) -> Option<String> {
    let value = read::file(folder.join(name), 512).ok()?;
    Some(text::from_bytes(value.trim_ascii())).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misc_device_is_found_by_its_whole_name() {
        let table = b"241 vhost-vsock\n\xff\n122 vsock\n 58 vboxguest\n";
        assert_eq!(misc_minor(table, "vsock"), Some(122));
        assert_eq!(misc_minor(table, "vmci"), None);
        assert!(TABLE.devices.contains_key(Path::new("/dev/vsock")));
    }
}
