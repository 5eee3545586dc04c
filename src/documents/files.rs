//! Finds and reads what `-f` names: files, folders and standard input.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{Document, Error, MAX_BYTES, parse};

/// The objects in `paths`, in order. `-` is standard input, and a folder stands for its own YAML and JSON files.
pub fn read(paths: &[impl AsRef<Path>]) -> Result<Vec<Document>, Error> {
    read_all(paths, false)
}

/// As [`read`], and a folder's folders count too.
pub fn read_recursively(paths: &[impl AsRef<Path>]) -> Result<Vec<Document>, Error> {
    read_all(paths, true)
}

fn read_all(paths: &[impl AsRef<Path>], recursive: bool) -> Result<Vec<Document>, Error> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if is_stdin(path) || !path.is_dir() {
            files.push(path.to_owned());
            continue;
        }
        let found = list(path, recursive)?;
        if found.is_empty() {
            return Err(Error::NoFiles(path.display().to_string()));
        }
        files.extend(found);
    }
    let (mut documents, mut room) = (Vec::new(), MAX_BYTES);
    for path in files {
        let file = if is_stdin(&path) { "standard input".to_owned() } else { path.display().to_string() };
        let bytes = bytes(&path, room + 1).map_err(|source| Error::Unreadable { file: file.clone(), source })?;
        room = room.checked_sub(bytes.len()).ok_or_else(|| Error::TooLarge(file.clone()))?;
        documents.extend(parse(&bytes, &file)?);
    }
    Ok(documents)
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// In name order. Links to folders are not followed, so there are no cycles.
fn list(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |source| Error::Unreadable { file: folder.display().to_string(), source };
    let mut entries: Vec<_> = fs::read_dir(folder).and_then(Iterator::collect).map_err(unreadable)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.path();
        if recursive && entry.file_type().map_err(unreadable)?.is_dir() {
            files.extend(list(&path, true)?);
        } else if !path.is_dir()
            && path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|e| end == *e))
        {
            files.push(path);
        }
    }
    Ok(files)
}
