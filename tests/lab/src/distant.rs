//! A slow link that loses packets. It is made here, as not every kernel has netem.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::mock::background;
use crate::{Lab, Machine, sys};

/// The host, as [`Lab::distant`] sees it.
pub const DISTANT_HOST: &str = "192.0.2.193";

impl Lab {
    /// A machine whose link to the host has this round trip, and loses this share of its packets each way.
    pub fn distant(&self, round_trip: Duration, loss_percent: u64) -> Machine<'_> {
        let (host, machine) = (self.host(), self.machine("distant"));
        let [near, far] = [(&host, DISTANT_HOST), (&machine, "192.0.2.194")].map(|(side, address)| {
            let device = side.within(|| sys::tun("slow0")).expect("a TUN device");
            side.ip(&format!("link set slow0 txqueuelen 30000 up\naddress add {address}/30 dev slow0"));
            Arc::new(device)
        });
        machine.ip(&format!("route add default via {DISTANT_HOST}"));
        carry(near.clone(), far.clone(), round_trip / 2, Losses { percent: loss_percent, state: 1 });
        carry(far, near, round_trip / 2, Losses { percent: loss_percent, state: 2 });
        machine
    }
}

/// A seeded sequence, so that every run loses alike.
struct Losses {
    percent: u64,
    state: u64,
}

impl Losses {
    fn takes_next(&mut self) -> bool {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) % 100 < self.percent
    }
}

fn carry(from: Arc<File>, mut to: Arc<File>, delay: Duration, mut losses: Losses) {
    let (sender, in_flight) = mpsc::channel();
    background(move || {
        let mut packet = [0; 2048];
        while let Ok(length) = (&*from).read(&mut packet) {
            if !losses.takes_next() {
                sender
                    .send((Instant::now() + delay, packet[..length].to_vec()))
                    .expect("the link's other end");
            }
        }
    });
    background(move || {
        for (due, packet) in in_flight {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&packet).expect("the link is up");
        }
    });
}
