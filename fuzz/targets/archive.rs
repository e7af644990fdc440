//! Reads the input as a profile's archive. No file may lie outside the profile, and an export must read back the same.
#![no_main]
#![expect(dead_code, reason = "only the archive's part of these modules is used")]

#[path = "../../plugins/profiles/src/archive.rs"]
mod archive;
#[path = "../../plugins/profiles/src/bundle.rs"]
mod bundle;
#[path = "../../plugins/profiles/src/error.rs"]
mod error;

use std::path::{Component, Path};

use bundle::{Bundle, CONFIG, is_shared};
use libfuzzer_sys::fuzz_target;

const BLOCK_BYTES: usize = 512;

fuzz_target!(|input: &[u8]| {
    let Ok(read) = archive::read(with_checksums(input).as_slice()) else { return };
    for path in read.files.keys() {
        assert!(is_shared(path) && path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
    }
    let mut exported = Vec::new();
    if read.files.contains_key(Path::new(CONFIG)) && archive::write(&read, "profile", &mut exported).is_ok() {
        let contents = |bundle: Bundle| bundle.files.into_iter().map(|(path, it)| (path, it.bytes, it.executable));
        assert!(contents(archive::read(exported.as_slice()).unwrap()).eq(contents(read)));
    }
});

/// A mutated header would nearly always fail its checksum, and nothing behind it would be reached.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for block in bytes.chunks_exact_mut(BLOCK_BYTES).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    bytes
}
