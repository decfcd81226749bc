//! Under strain, a run gives a right report or an honest `unknown`: never a panic or a false pass.

mod endings;
mod leaky;
mod limits;
mod slow_paths;
mod system_calls;
mod tracking;
