//! Compresses each file in `data`, for the macro `data_file!`. The crates `core` and `probes` share this script.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for entry in fs::read_dir("data")? {
        let entry = entry?;
        // An editor may leave a link to nothing, as its lock.
        if entry.file_type()?.is_file() {
            fs::write(
                out.join(entry.file_name()),
                miniz_oxide::deflate::compress_to_vec(&fs::read(entry.path())?, 9),
            )?;
        }
    }
    Ok(())
}
