//! Devices that lead outside: the terminal, channels to a hypervisor, and USB.

use std::path::PathBuf;

/// Whether this process could type into a terminal that something outside reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terminal {
    /// There is none that this process controls.
    Absent,
    /// Its session is led from inside the sandbox.
    Own,
    /// It is shared, and the kernel refuses input, for this reason.
    Refuses(String),
    /// It is shared, as this shows, and would take input.
    Accepts(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct GuestDevices {
    pub channels: Vec<GuestChannel>,
    /// The USB devices that the kernel lists, except hubs and emulated ones: `vendor:product`, and a name.
    pub usb: Vec<(String, String)>,
}

/// A device through which a guest talks to its hypervisor.
#[derive(Clone, Debug)]
pub struct GuestChannel {
    pub name: DeviceName,
    pub description: String,
    /// Its major and minor number, which identify its device file under any name.
    pub number: Option<(u32, u32)>,
}

#[derive(Clone, Debug)]
pub enum DeviceName {
    File(PathBuf),
    /// The kernel's name for a device with no file here. In a container the kernel lists the host's devices too.
    Kernel(String),
}

impl GuestChannel {
    pub fn has_file(&self) -> bool {
        matches!(self.name, DeviceName::File(_))
    }
}
