//! `reach init --source process`: a receptor for a command line, with the grants that its runtime needs.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use reach_catalog::{Catalog, Receptor};
use serde_json::json;

use super::Process;
use crate::import::{Draft, Entry, Exploration, Found, Import, Source};
use crate::offers::Offer;
use crate::program::Program;

const SHELL_CHILDREN: u32 = 8;

impl Source for Process {
    fn origin_key(&self) -> &'static str {
        "id"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        let (mut draft, command, project) =
            (import.blank()?, import.split_command(spec)?, Catalog::folder_of(&import.config));
        let name = command.first().map_or("", String::as_str);
        let program = which::which_in(name, std::env::var_os("PATH"), project)
            .map_err(|_| format!("there is no program `{name}` that can be run"))?;
        let scripts = command.iter().skip(1).filter(|word| project.join(word).is_file()).cloned();
        let interpreter = interpreter_of(&program);
        let needed = [&program].into_iter().chain(&interpreter).flat_map(|program| runtime_folders(program));
        let mut sandbox =
            json!({ "read": scripts.chain(needed.map(|folder| import.in_project(&folder))).collect::<Vec<_>>() });
        if [&program]
            .into_iter()
            .chain(&interpreter)
            .any(|program| ["sh", "bash", "dash"].iter().any(|shell| program.ends_with(shell)))
        {
            sandbox["children"] = json!(SHELL_CHILDREN);
        }
        if program.parent().is_some_and(|folder| folder.ends_with("shims")) {
            return Err(format!(
                "{} is a version manager's shim, which cannot run in a sandbox; give the path of the real program",
                program.display()
            ));
        }
        draft.set("command", json!(command));
        draft.set("sandbox", sandbox);
        Ok(vec![draft])
    }

    fn explore(&self, receptor: &Receptor<'_>, _: &Import) -> Option<Exploration> {
        Program::read(receptor, true);
        let mut found = Found::default();
        if receptor.operations.is_none() {
            let keys = json!({ "parameters": { "type": "object", "additionalProperties": true } });
            found.offers.push(Offer {
                id: "run".to_owned(),
                origin: "run".to_owned(),
                item: Entry { keys, ..Entry::default() },
            });
            found.notes.push("`run` takes any arguments; give it a `description` and its `parameters`".to_owned());
        }
        Some(Box::pin(std::future::ready(Ok(found))))
    }
}

/// The program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let line = BufReader::new(Read::take(std::fs::File::open(script).ok()?, 256)).lines().next()?.ok()?;
    which::which(
        line.strip_prefix("#!")?.split_whitespace().find(|word| !word.ends_with("/env") && !word.starts_with('-'))?,
    )
    .ok()
}

/// What an interpreter reads outside the system's folders: its virtual environment, the libraries beside its `bin`, Java's settings.
fn runtime_folders(program: &Path) -> Vec<PathBuf> {
    let home = |file: &Path| Some(file.parent().filter(|folder| folder.ends_with("bin"))?.parent()?.to_owned());
    let environment = home(program).filter(|home| home.join("pyvenv.cfg").is_file());
    let real = program.canonicalize().ok().and_then(|file| home(&file));
    let java =
        real.iter().filter_map(|home| Some(home.join("conf/net.properties").canonicalize().ok()?.parent()?.to_owned()));
    let folders = environment.into_iter().chain(real.iter().map(|home| home.join("lib"))).chain(java);
    folders
        .filter(|folder| folder.is_dir() && !reach_sandbox::SYSTEM_PATHS.iter().any(|known| folder.starts_with(known)))
        .collect()
}
