//! A real Debian 12 VM, and real Kubernetes pods on it. Each of the two tests boots it once for all its cases.

mod kubernetes;
mod pods;
mod vm;

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The guest's processor is emulated, so a sweep of every port would take minutes.
const SLOW: &str = "--ports common --timeout 4m";

/// Runs every case in order, even after one has failed, so that one boot shows every failure.
fn run_cases<T>(context: &T, cases: &[&dyn Fn(&T)]) {
    let failed =
        cases.iter().filter(|case| catch_unwind(AssertUnwindSafe(|| case(context))).is_err()).count();
    assert_eq!(failed, 0, "cases failed: see the messages above");
}
