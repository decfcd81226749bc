use sandprobe_core::catalog::{Allowance, Area, Kind};
use sandprobe_core::finding::{Finding, Outcome, Subject};
use sandprobe_core::{Remedy, Severity};

use crate::check::Check;
use crate::facts::system::{DeviceName, GuestChannel};
use crate::facts::{Facts, Need, Observed};
use crate::observe::files::Device;

const USB_MAJOR: u32 = 189;

pub static CHECK: Check = Check {
    id: "bridge.guest",
    title: "No guest channel leads to the hypervisor",
    explanation: "A VM with no network can still share its clipboard, take files or reach the host's vsock listeners through \
        devices that no firewall sees. probe looks for virtio ports such as SPICE's and the guest agent's, the channels \
        of VirtualBox, VMware, Parallels, Hyper-V and Xen, vsock, and USB devices that are not emulated. It opens none. \
        A device shows that the channel exists, not that the clipboard is shared. In a container only a device file \
        counts, under any name, since /sys lists the host's hardware too.",
    worst: Severity::Medium,
    needs: &[Need::GuestChannels, Need::Walk],
    online: false,
    area: Area::Host,
    kinds: &[&CHANNEL, &USB],
    run,
};

static CHANNEL: Kind = Kind::new(
    "channel",
    Severity::Medium,
    Allowance::WaiverOnly,
    "A channel leads to the hypervisor, past the network.",
    "Take the device away from the sandbox.",
)
.container("Leave out --privileged and this --device.")
.pod("Leave out privileged and this hostPath.")
.bubblewrap("Pass --dev /dev, and not --dev-bind.")
.vm("Remove the device from the VM, and switch the shared clipboard and drag and drop off.")
.remedy(Remedy::RemoveDevice);

static USB: Kind = Kind::new(
    "usb",
    Severity::Medium,
    Allowance::WaiverOnly,
    "A USB device is passed through.",
    "Take the device away from the sandbox.",
)
.container("Leave out --privileged and this --device.")
.pod("Leave out privileged and this hostPath.")
.bubblewrap("Pass --dev /dev, and not --dev-bind.")
.vm("Detach the device, or remove the VM's USB controller.")
.remedy(Remedy::RemoveDevice);

fn run(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    let system = facts.system.as_ref()?;
    let seen = system.channels.as_ref()?;
    outcome.tried("virtio ports, vsock, hypervisors' guest devices and USB, none of them opened");
    for channel in seen.channels.iter().filter(|channel| channel.has_file() || system.vm_guest) {
        let subject = match &channel.name {
            DeviceName::File(path) => Subject::path(path),
            DeviceName::Kernel(name) => Subject::Named(name.clone()),
        };
        outcome.found(Finding::new(&CHANNEL, subject, format!("it is {}", channel.description)));
    }
    if system.vm_guest {
        for (id, product) in &seen.usb {
            let evidence = format!("the guest's kernel lists {product}, which no hypervisor emulates");
            outcome.found(Finding::new(&USB, Subject::Named(format!("usb:{id}")), evidence));
        }
        return Ok(());
    }

    let walk = facts.files.as_ref()?.walk.as_ref()?;
    walk.gaps.iter().for_each(|gap| outcome.gap(gap));
    for device in walk.devices.iter().filter(|device| !device.block) {
        let subject = Subject::path(&device.path);
        if device.major == USB_MAJOR && device.may_open() {
            outcome.found(Finding::new(
                &USB,
                subject,
                "it is a USB device's file, and this user may open it",
            ));
        } else if let Some(channel) = seen.channels.iter().find(|channel| is_another_name(device, channel)) {
            outcome.found(Finding::new(
                &CHANNEL,
                subject,
                format!("by its number, it is {}", channel.description),
            ));
        }
    }
    Ok(())
}

fn is_another_name(device: &Device, channel: &GuestChannel) -> bool {
    !channel.has_file() && channel.number == Some((device.major, device.minor))
}
