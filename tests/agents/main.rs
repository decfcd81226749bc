//! The sandboxes that agents bring with them, on a developer's machine.

mod rules;
mod workstation;
