//! Receptors of `type: process`: a program that is started for each call, with JSON on stdin and stdout.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use reach_catalog::{Catalog, Definition, Operation, Receptor, ReceptorType};
use reach_core::{Arguments, Bounds, Failure, Link, LinkError, Permit, Principal, Reply, Services};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::attempt::{Attempt, Stage};
use crate::fault::Fault;
use crate::import::{Draft, Entry, Exploration, Found, Import, Source};
use crate::offers::Offer;
use crate::parameters::{self, Renames};
use crate::program::{Program, read_command, split_command};

/// `EX_DATAERR` and `EX_TEMPFAIL`, which no runtime gives by accident.
const REFUSED: i32 = 65;
const BUSY: i32 = 75;

/// The supervisor's own limit matters only if the gateway is frozen, so it comes after the gateway's.
const BACKSTOP: Duration = Duration::from_millis(500);

pub(crate) struct Process;

struct ProcessLink {
    program: Program,
    operation: String,
    renames: Renames,
}

impl ReceptorType for Process {
    fn name(&self) -> &'static str {
        "process"
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let shared = Program::read(receptor, true);
        receptor.fields.require("operations");
        let define = |Operation { id, fields, .. }: &Operation<'_>| {
            let mut program = shared.clone();
            let own = if receptor.fields.get("command").is_some() {
                fields.get("command")
            } else {
                fields.require("command")
            };
            own.into_iter().for_each(|command| program.command = read_command(command));
            let mut schema = parameters::read(fields)?;
            let renames = Renames::apply(&mut schema);
            let link = ProcessLink { program, operation: (*id).to_owned(), renames: renames.clone() };
            Some(parameters::written(id, format!("Run {id}."), schema, renames, link))
        };
        receptor.operations.iter().flatten().filter_map(define).collect()
    }
}

#[async_trait]
impl Link for ProcessLink {
    fn destination(&self) -> String {
        json!(self.program.command).to_string()
    }

    async fn ready(&self, _: &Principal, _: &Services) -> Result<(), Failure> {
        self.program.ready()
    }

    fn preview(&self, arguments: &Arguments, _: &Principal) -> Value {
        json!({ "command": self.program.command, "stdin": self.renames.restore(arguments) })
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let attempt = Attempt::new(&self.program.receptor, self.program.echoes.clone(), permit, bounds, services);
        attempt.run(self.run(permit, &attempt)).await
    }
}

impl ProcessLink {
    async fn run(&self, permit: &Permit, attempt: &Attempt) -> Result<Reply, Fault> {
        let about = [("REACH_CALL_ID", permit.call_id()), ("REACH_OPERATION", &self.operation)];
        let (mut running, mut stdin, stdout) =
            self.program.start(Some(attempt.time_left() + BACKSTOP), Duration::ZERO, &about)?;
        attempt.reach(Stage::Sent);
        let input = format!("{}\n", Value::Object(self.renames.restore(permit.arguments())));
        // A program need not read its input, and may write before it does.
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let (mut output, limit) = (Vec::new(), attempt.bounds.reply_bytes);
        stdout
            .take(limit as u64 + 1)
            .read_to_end(&mut output)
            .await
            .map_err(|error| Fault::Broken(error.to_string()))?;
        if output.len() > limit {
            return Err(Fault::TooLarge);
        }
        let exit = running.exit().await?;
        match exit.code {
            Some(0) if output.trim_ascii().is_empty() => Ok(Reply::default()),
            Some(0) => serde_json::from_slice::<Value>(&output)
                .map(Reply::from)
                .map_err(|error| Fault::Failed(format!("its stdout is no JSON ({error})"))),
            Some(REFUSED) => Err(Fault::Rejected(exit.last_words)),
            Some(BUSY) => Err(Fault::Busy(exit.last_words)),
            _ => Err(Fault::Failed(exit.to_string())),
        }
    }
}

impl Source for Process {
    fn origin_key(&self) -> &'static str {
        "id"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        let (mut draft, command, project) =
            (import.blank()?, split_command(spec, import)?, Catalog::folder_of(&import.config));
        let name = command.first().map_or("", String::as_str);
        let program = which::which_in(name, std::env::var_os("PATH"), project)
            .map_err(|_| format!("there is no program `{name}` that can be run"))?;
        // An interpreter outside the system's folders keeps its libraries beside its `bin`.
        let libraries = program
            .canonicalize()
            .ok()
            .and_then(|file| Some(file.parent().filter(|folder| folder.ends_with("bin"))?.with_file_name("lib")));
        let libraries = libraries.filter(|folder| {
            folder.is_dir() && !reach_sandbox::SYSTEM_PATHS.iter().any(|known| folder == Path::new(known))
        });
        let scripts = command.iter().skip(1).filter(|word| project.join(word).is_file()).cloned();
        let readable: Vec<String> = scripts.chain(libraries.map(|folder| import.in_project(&folder))).collect();
        draft.set("command", json!(command));
        draft.set("sandbox", json!({ "read": readable }));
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
