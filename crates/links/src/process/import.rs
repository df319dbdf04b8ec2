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
        let mut draft = import.blank()?;
        let command = import.split_command(spec)?;
        let project = Catalog::folder_of(&import.config);
        let name = command.first().map_or("", String::as_str);
        let program = which::which_in(name, std::env::var_os("PATH"), project)
            .map_err(|_| format!("there is no program `{name}` that can be run"))?;
        if program.parent().is_some_and(|folder| folder.ends_with("shims")) {
            return Err(format!(
                "{} is a version manager's shim, which cannot run in a sandbox; give the path of the real program",
                program.display()
            ));
        }
        let interpreter = interpreter_of(&program);
        let executables: Vec<PathBuf> = [program].into_iter().chain(interpreter).collect();
        let scripts = command.iter().skip(1).filter(|word| project.join(word).is_file());
        let mut readable: Vec<String> = scripts.cloned().collect();
        for executable in &executables {
            readable.extend(runtime_folders(executable).iter().map(|folder| import.in_project(folder)));
        }
        let mut sandbox = json!({ "read": readable });
        if executables.iter().any(|executable| is_shell(executable)) {
            sandbox["children"] = json!(SHELL_CHILDREN);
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

fn is_shell(program: &Path) -> bool {
    ["sh", "bash", "dash"].iter().any(|shell| program.ends_with(shell))
}

/// The program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let beginning = std::fs::File::open(script).ok()?.take(256);
    let line = BufReader::new(beginning).lines().next()?.ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let name = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    which::which(name).ok()
}

/// What an interpreter reads outside the system's folders: its virtual environment, the libraries beside its `bin`, Java's settings.
fn runtime_folders(program: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(environment) = home_of(program)
        && environment.join("pyvenv.cfg").is_file()
    {
        folders.push(environment.to_owned());
    }
    if let Ok(real) = program.canonicalize()
        && let Some(home) = home_of(&real)
    {
        folders.push(home.join("lib"));
        if let Ok(java_settings) = home.join("conf/net.properties").canonicalize() {
            folders.extend(java_settings.parent().map(Path::to_owned));
        }
    }
    let is_granted = |folder: &Path| reach_sandbox::SYSTEM_PATHS.iter().any(|known| folder.starts_with(known));
    folders.retain(|folder| folder.is_dir() && !is_granted(folder));
    folders
}

/// The folder whose `bin` holds `program`.
fn home_of(program: &Path) -> Option<&Path> {
    program.parent().filter(|folder| folder.ends_with("bin"))?.parent()
}
