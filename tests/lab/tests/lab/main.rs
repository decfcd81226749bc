//! The lab's own tests. They need no probe, so busybox stands in for it.

macro_rules! lab {
    () => {
        match sandprobe_lab::enter("/bin/busybox") {
            Some(lab) => lab,
            None => return,
        }
    };
}

mod parts;
mod seal;
