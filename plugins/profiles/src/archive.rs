//! Tar archives. They are read into memory, so their paths and links never touch the file system.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem;
use std::path::{Component, Path, PathBuf};

use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use tar::{Archive, Builder, EntryType, Header};

use crate::bundle::{Bundle, CONFIG, MAX_BYTES, MAX_FILES, is_shared};
use crate::error::Error;

const GZIP_MARK: &[u8] = b"\x1f\x8b";
const MAX_DEPTH: usize = 32;
/// Allows for each file's headers and padding. Capping the whole stream also bounds an oversized header.
const MAX_STREAM_BYTES: u64 = MAX_BYTES + 2048 * MAX_FILES as u64;

pub(crate) fn read(source: impl Read) -> Result<Bundle, Error> {
    let mut source = BufReader::new(source);
    let is_packed = source.fill_buf().is_ok_and(|start| start.starts_with(GZIP_MARK));
    let stream: Box<dyn Read> = if is_packed { Box::new(GzDecoder::new(source)) } else { Box::new(source) };
    let mut stream = stream.take(MAX_STREAM_BYTES);
    let bundle = entries(&mut stream).and_then(|bundle| {
        // Read to the end, so that gzip's trailing checksum is verified.
        io::copy(&mut stream, &mut io::sink()).map(|_| bundle).map_err(|_| Error::BadArchive)
    });
    if stream.limit() == 0 {
        return Err(Error::TooLarge);
    }
    let mut bundle = bundle?;
    let top = top_folder(&bundle);
    let lifted = |(path, file): (PathBuf, _)| Some((path.strip_prefix(&top).ok()?.to_owned(), file));
    let files = mem::take(&mut bundle.files).into_iter().filter_map(lifted);
    bundle.files = files.filter(|(path, _)| is_shared(path)).collect();
    Ok(bundle)
}

fn entries(stream: impl Read) -> Result<Bundle, Error> {
    let (mut archive, mut bundle) = (Archive::new(stream), Bundle::default());
    for (count, entry) in archive.entries().map_err(|_| Error::BadArchive)?.enumerate() {
        if count >= MAX_FILES {
            return Err(Error::TooLarge);
        }
        let entry = entry.map_err(|_| Error::BadArchive)?;
        let path = inside(&entry.path().map_err(|_| Error::BadArchive)?)?;
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => {}
            EntryType::Regular => bundle.add(path, entry.size(), entry.header().mode().unwrap_or_default(), entry)?,
            _ => bundle.irregular.push(path),
        }
    }
    Ok(bundle)
}

fn inside(path: &Path) -> Result<PathBuf, Error> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let is_plain = parts.clone().all(|part| matches!(part, Component::Normal(_))) && parts.clone().count() <= MAX_DEPTH;
    if is_plain { Ok(parts.collect()) } else { Err(Error::Escapes(path.into())) }
}

/// The profile's root in the archive: either the top level, or a single folder that holds the config.
fn top_folder(bundle: &Bundle) -> PathBuf {
    let folders = bundle.files.keys().filter(|path| path.ends_with(CONFIG)).filter_map(|path| path.parent());
    let nearest = folders.min_by_key(|folder| folder.iter().count());
    nearest.filter(|folder| folder.iter().count() <= 1).map(Path::to_owned).unwrap_or_default()
}

/// Owners and dates are left out, so that archives are reproducible.
pub(crate) fn write(bundle: &Bundle, folder: &str, to: impl Write) -> io::Result<()> {
    let mut archive = Builder::new(GzEncoder::new(to, Compression::default()));
    for (path, file) in &bundle.files {
        let mut header = Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(if file.executable { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, Path::new(folder).join(path), file.bytes.as_slice())?;
    }
    archive.into_inner()?.finish().map(drop)
}
