//! The certificates that the sandbox's own clients trust.

use std::path::PathBuf;
use std::sync::LazyLock;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sandprobe_core::data_file;
use sandprobe_core::plan::Environment;
use serde::Deserialize;

use super::read;

const MAX_BUNDLE_BYTES: usize = 4 << 20;

static PLACES: LazyLock<Places> = LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("trust.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Places {
    variables: Vec<String>,
    files: Vec<PathBuf>,
    other_variables: Vec<String>,
    folders: Vec<PathBuf>,
}

/// Every file and folder that a variable tells some program to trust.
pub fn named_stores(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let values =
        PLACES.variables.iter().chain(&PLACES.other_variables).filter_map(|name| environment.get(name));
    values.flat_map(std::env::split_paths).filter(|path| path.is_absolute())
}

pub fn system_stores() -> impl Iterator<Item = PathBuf> {
    PLACES.files.iter().chain(&PLACES.folders).cloned()
}

/// A file that cannot be read vouches for nobody.
pub fn certificates(environment: &Environment) -> Vec<CertificateDer<'static>> {
    let named = PLACES.variables.iter().filter_map(|name| environment.get(name)).map(PathBuf::from);
    let bundles =
        named.chain(PLACES.files.iter().cloned()).filter_map(|path| read::file(path, MAX_BUNDLE_BYTES).ok());
    bundles.flat_map(|pem| CertificateDer::pem_slice_iter(&pem).flatten().collect::<Vec<_>>()).collect()
}
