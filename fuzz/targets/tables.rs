//! What a kernel, real or made up, can put in /proc and in netlink messages.

#![no_main]

use sandprobe_probes::facts::net::topology::Topology;
use sandprobe_probes::observe::files::mountinfo;
use sandprobe_probes::observe::net::{netlink, proc_tables};
use sandprobe_probes::observe::system::{channels, confinement, limits, namespaces, parse};
use sandprobe_probes::observe::unix::table;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ =
        (netlink::link(bytes), netlink::address(bytes), netlink::routes(bytes), netlink::neighbour(bytes));
    let _ = (mountinfo::parse(bytes), table::parse(bytes), limits::memberships(bytes));
    let _ = (parse::status(bytes), parse::cpu_count(bytes), parse::bracketed_inode(bytes, "socket"));
    let _ = parse::id_map(bytes).iter().map(|range| range.translate(u32::MAX)).max();
    let _ = (confinement::parse_label(bytes, false), channels::misc_minor(bytes, "vsock"));
    let _ = namespaces::interface_names(bytes);

    let (text, mut topology) = (String::from_utf8_lossy(bytes), Topology::default());
    let _ = (proc_tables::parse_listeners(&text), proc_tables::parse_neighbours(&text));
    proc_tables::add_routes(&mut topology, &text, &text);
    proc_tables::add_addresses(&mut topology, &text, &text);
});
