//! The vectors that one model has made, on disk, by the digest of their texts.
//!
//! A record is a vector and then a digest, so one that a crash has torn is found under no text.
//! Nothing here is needed: a file that cannot be read or written only costs time.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

type Key = [u8; 32];

pub(crate) struct Cache {
    file: PathBuf,
    vectors: HashMap<Key, Vec<f32>>,
    /// Whether the file ends in part of a record.
    is_torn: bool,
}

impl Cache {
    pub(crate) fn open(folder: &Path, model: &str, width: usize) -> Self {
        let file = folder.join(hex::encode(&key(&format!("{model} {width}"))[..16]));
        let bytes = fs::read(&file).unwrap_or_default();
        let records = bytes.chunks_exact(size_of::<f32>() * width + size_of::<Key>());
        let is_torn = !records.remainder().is_empty();
        let read = |record: &[u8]| {
            let (vector, key) = record.split_last_chunk()?;
            Some((*key, vector.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()))
        };
        Self { file, vectors: records.filter_map(read).collect(), is_torn }
    }

    pub(crate) fn get(&self, text: &str) -> Option<&[f32]> {
        self.vectors.get(&key(text)).map(Vec::as_slice)
    }

    /// Rewrites the file with only `texts`, if it is torn or mostly other texts. Until then those are kept, so that
    /// undoing an edit costs no model time.
    pub(crate) fn tidy(&mut self, texts: &[String]) -> io::Result<()> {
        if !self.is_torn && self.vectors.len() <= 2 * texts.len() + 100 {
            return Ok(());
        }
        self.vectors = texts.iter().filter_map(|text| self.vectors.remove_entry(&key(text))).collect();
        let mut fresh = tempfile::NamedTempFile::new_in(self.create_folder()?)?;
        fresh.write_all(&records(&self.vectors))?;
        fresh.persist(&self.file)?;
        Ok(())
    }

    pub(crate) fn add(&mut self, texts: &[String], vectors: impl Iterator<Item = Vec<f32>>) -> io::Result<()> {
        let added: HashMap<Key, Vec<f32>> = texts.iter().map(|text| key(text)).zip(vectors).collect();
        let bytes = records(&added);
        self.vectors.extend(added);
        self.create_folder()?;
        File::options().create(true).append(true).open(&self.file)?.write_all(&bytes)
    }

    fn create_folder(&self) -> io::Result<&Path> {
        let folder = self.file.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(folder)?;
        Ok(folder)
    }
}

fn key(text: &str) -> Key {
    Sha256::digest(text).into()
}

fn records(vectors: &HashMap<Key, Vec<f32>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, vector) in vectors {
        bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
        bytes.extend(key);
    }
    bytes
}
