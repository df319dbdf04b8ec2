//! A server's services, from `.proto` files or from a compiled set of descriptors.

use std::io::Read;
use std::path::{Path, PathBuf};

use prost_reflect::prost_types::method_options::IdempotencyLevel;
use prost_reflect::{DescriptorPool, MethodDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};
use reach_catalog::document;

use crate::offers::{Offer, with_ids};

const ENDING: &str = "proto";

/// How far down a folder is searched, which also ends a circle of links.
const MAX_DEPTH: usize = 16;

/// Finds an import in the first of its folders that has it, however an editor has saved it.
struct Sources {
    folders: Vec<PathBuf>,
    limit: usize,
}

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        GoogleFileResolver::new().open_file(name).or_else(|_| {
            let path = self
                .folders
                .iter()
                .map(|folder| folder.join(name))
                .find(|path| path.is_file())
                .ok_or_else(|| Error::file_not_found(name))?;
            File::from_source(
                name,
                &document::read(&path, self.limit).map_err(|fault| Error::new(format!("{name}: {fault}")))?,
            )
        })
    }
}

/// Reads a `.proto` file, a folder of them, or a set of descriptors. An import is looked for there, and in each folder above.
pub(super) fn read(path: &Path, limit: usize) -> Result<DescriptorPool, String> {
    let path = path.canonicalize().map_err(|error| error.to_string())?;
    let (folder, files) = match path.parent() {
        _ if path.is_dir() => (path.as_path(), files_in(&path, MAX_DEPTH)),
        Some(folder) if is_source(&path) => (folder, vec![path.clone()]),
        _ => return read_set(&path, limit),
    };
    let compile = |root: &Path| {
        let mut compiler =
            Compiler::with_file_resolver(Sources { folders: folder.ancestors().map(Path::to_owned).collect(), limit });
        let names = files.iter().filter_map(|file| file.strip_prefix(root).ok());
        // Only the debug form of an error has its file and line.
        compiler
            .include_source_info(true)
            .include_imports(true)
            .open_files(names)
            .map_err(|error| format!("{error:?}"))?;
        DescriptorPool::decode(compiler.encode_file_descriptor_set().as_slice()).map_err(|error| error.to_string())
    };
    // Files that import each other by a longer path must be opened by that path, or each would be defined twice.
    compile(folder).or_else(|why| folder.ancestors().skip(1).find_map(|root| compile(root).ok()).ok_or(why))
}

/// The methods that can be tools. Each of the others is given to `skip`.
pub(super) fn methods(
    receptor: &str,
    pool: &DescriptorPool,
    mut skip: impl FnMut(&str),
) -> Vec<Offer<MethodDescriptor>> {
    let services = pool.services().filter(|service| !service.full_name().starts_with("grpc.reflection."));
    let all: Vec<MethodDescriptor> = services.flat_map(|service| service.methods().collect::<Vec<_>>()).collect();
    let offer = |method: &MethodDescriptor| {
        if method.is_client_streaming() {
            skip(&full_name(method));
            return None;
        }
        let is_alone = all.iter().filter(|other| other.name() == method.name()).count() == 1;
        let id = if is_alone {
            method.name().to_owned()
        } else {
            format!("{}_{}", method.parent_service().name(), method.name())
        };
        Some(Offer { id, origin: full_name(method), item: method.clone() })
    };
    with_ids(receptor, all.iter().filter_map(offer))
}

pub(super) fn full_name(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().full_name(), method.name())
}

/// A name such as `GetOrder` proves nothing, so only the method's own option counts.
pub(super) fn reads(method: &MethodDescriptor) -> bool {
    method
        .method_descriptor_proto()
        .options
        .as_ref()
        .is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
}

fn read_set(path: &Path, limit: usize) -> Result<DescriptorPool, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > limit {
        return Err(document::too_large(limit).to_string());
    }
    DescriptorPool::decode(bytes.as_slice())
        .map_err(|error| format!("it is neither a .proto file nor a whole set of descriptors: {error}"))
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(ENDING))
}

fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let within = |path: PathBuf| {
        if path.is_dir() && depth > 0 {
            files_in(&path, depth - 1)
        } else {
            Vec::from_iter(is_source(&path).then_some(path))
        }
    };
    paths.into_iter().flat_map(within).collect()
}
