//! The formats and the comparison, on reports that are built here.

mod changes;
mod hostile;
mod machines;
mod people;
mod sample;
