//! The keys of a receptor that runs a program, and the start of that program.

mod running;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Catalog, Fields, Key, Keys, Receptor, Secret, Setting, Shape, SharedKeys};
use reach_core::{Failure, locked};
use reach_sandbox::{Plan, SYSTEM_PATHS, Sandbox};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::process::{ChildStdin, ChildStdout};

pub(crate) use self::running::Running;
use crate::fault::{Fault, missing, warn_if_missing};
use crate::masking::SecretMasker;

pub(crate) const PROGRAM_KEYS: SharedKeys = SharedKeys {
    title: "program keys",
    description: "For a receptor that starts a program.",
    keys: Keys::new(&[
        Key::new("command", COMMAND, "The program and its arguments. No shell splits them."),
        Key::new("env", Shape::Entries(&Shape::TEXT_OR_SECRET), "The program's environment variables."),
        Key::new("inherit_env", Shape::TEXTS, "The gateway's own variables that the program gets too."),
        Key::new(
            "sandbox",
            SANDBOX,
            "What the program may do. Without it, a `process` is granted nothing, and an MCP server is not confined.",
        ),
    ]),
};

/// What [`read_command`] reads.
pub(crate) const COMMAND: Shape = Shape::Refined(&Shape::Array(&Shape::Text), || json!({ "minItems": 1 }));

const SANDBOX: Shape =
    Shape::Either(&[Shape::Word(NO_SANDBOX), Shape::Refined(&Shape::Map(&GRANTS), || json!({ "type": "object" }))]);

const NO_SANDBOX: &str = "none";

const GRANTS: Keys = Keys::new(&[
    Key::new("read", Shape::TEXTS, "The files and folders that it may read."),
    Key::new("write", Shape::TEXTS, "The files and folders that it may change."),
    Key::new("ports", Shape::List(&Shape::Count(1, u16::MAX as u64)), "The TCP ports that it may connect to."),
    Key::new("memory", Shape::SIZE, "The memory that it may use.").default("512 MiB"),
    Key::new("children", Shape::at_least(0), "How many other processes it may run.").default("0"),
]);

const DNS_PORT: u16 = 53;

#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) receptor: String,
    pub(crate) command: Vec<String>,
    pub(crate) masker: SecretMasker,
    environment: Vec<(String, Secret)>,
    sandbox: Option<Sandbox>,
    project: PathBuf,
    private: Arc<Mutex<Vec<PathBuf>>>,
}

impl Program {
    /// Reads the receptor's keys. Without a `sandbox`, the program gets an empty one if it `is_confined`.
    pub(crate) fn read(receptor: &Receptor<'_>, is_confined: bool) -> Self {
        let fields = receptor.fields;
        fields.refuse("network", "has no effect on a program, which makes its own connections");
        let mut masker = SecretMasker::default();
        let inherited = fields.list("inherit_env").into_iter().filter_map(|name| {
            let name = variable_name(name, name.text()?)?;
            let value = std::env::var(&name).ok()?;
            if names_a_secret(&name) {
                masker.add_secret(&value);
            }
            Some((name, Ok(value.into())))
        });
        let mut environment: Vec<(String, Secret)> = inherited.collect();
        for entry in fields.entries("env") {
            let value = receptor.text_or_secret(entry);
            if let Some(value) = &value {
                warn_if_missing(value, entry);
            }
            if entry.is_map()
                && let Some(Ok(secret)) = &value
            {
                masker.add_secret(secret.expose_secret());
            }
            environment.extend(variable_name(entry, entry.name()).zip(value));
        }
        let project = real(receptor.project());
        let sandbox = match fields.get("sandbox") {
            None if !is_confined => None,
            None => Some(GRANTS.read_defaults(|grants| read_sandbox(grants, &project))),
            Some(word) if word.value() == NO_SANDBOX => None,
            Some(map) if map.is_map() => fields.section("sandbox", |sandbox| read_sandbox(sandbox, &project)),
            Some(other) => other.must_be("`none`, or a map of what the program may do"),
        };
        let command = fields.get("command").map(read_command).unwrap_or_default();
        let program = Self {
            receptor: receptor.id.to_owned(),
            command,
            masker,
            environment,
            sandbox,
            project,
            private: receptor.private_paths(),
        };
        if let Err(why) = program.check_grants() {
            fields.get("sandbox").unwrap_or(fields.owner()).error::<()>(why);
        }
        program
    }

    /// The same for two programs only if one could stand in for the other.
    pub(crate) fn digest(&self) -> String {
        let environment: Vec<_> = self
            .environment
            .iter()
            .map(|(name, value)| (name, value.as_ref().map(ExposeSecret::expose_secret).ok()))
            .collect();
        reach_core::json::digest(json!([
            self.receptor,
            self.command,
            environment,
            format!("{:?}", (&self.sandbox, &self.project))
        ]))
    }

    pub(crate) fn ready(&self) -> Result<(), Failure> {
        for (_, value) in &self.environment {
            if let Err(why) = value {
                return Err(missing(&self.receptor, why));
            }
        }
        Ok(())
    }

    /// Starts the program, which may run for `time` and has `grace` to end by itself.
    pub(crate) fn start(
        &self,
        time: Option<Duration>,
        grace: Duration,
        more: &[(&str, &str)],
    ) -> Result<(Running, ChildStdin, ChildStdout), Fault> {
        self.ready()?;
        // A symbolic link may have changed since the settings were read.
        self.check_grants().map_err(Fault::Misconfigured)?;
        let declared: Vec<(&str, &str)> = self
            .environment
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.as_ref().ok()?.expose_secret())))
            .collect();
        let (name, arguments) =
            self.command.split_first().ok_or_else(|| Fault::Misconfigured("it has no `command`".to_owned()))?;
        let search = declared
            .iter()
            .rfind(|(name, _)| *name == "PATH")
            .map(|(_, path)| path.into())
            .or_else(|| std::env::var_os("PATH"));
        let program = which::which_in(name, search, &self.project)
            .map_err(|_| Fault::Unreachable(format!("there is no program `{name}` that can be run")))?;
        let plan = Plan { program, arguments: arguments.to_vec(), time, grace, sandbox: self.sandbox.clone() };
        let unstarted = |error: std::io::Error| Fault::Unreachable(format!("`{name}` cannot be started: {error}"));
        let mut variables = Vec::new();
        if self.sandbox.as_ref().is_some_and(|sandbox| sandbox.ports.contains(&DNS_PORT)) {
            // A sandbox has no UDP, so names are looked up over TCP.
            variables.push(("RES_OPTIONS", "use-vc"));
        }
        variables.extend(declared);
        variables.extend_from_slice(more);
        let mut command = plan.command(variables).map_err(unstarted)?;
        command.current_dir(&self.project);
        let mut supervisor =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(unstarted)?;
        let pipes = supervisor.stdin.take().zip(supervisor.stdout.take());
        let running = Running::new(supervisor, self.masker.clone());
        let (stdin, stdout) = pipes.ok_or_else(|| Fault::Unreachable("it has no pipes".to_owned()))?;
        Ok((running, stdin, stdout))
    }

    /// Refuses a sandbox in which the program could read the project's private files, or change its receptors.
    fn check_grants(&self) -> Result<(), String> {
        let Some(sandbox) = &self.sandbox else { return Ok(()) };
        let private: Vec<PathBuf> = locked(&self.private).iter().map(|path| real(path)).collect();
        let granted = sandbox.read.iter().chain(&sandbox.write).map(PathBuf::as_path);
        for grant in SYSTEM_PATHS.iter().map(Path::new).chain(granted) {
            self.check_grant(grant, "read", &private)?;
        }
        let receptors = [real(&self.project.join(Catalog::RECEPTORS))];
        for grant in &sandbox.write {
            self.check_grant(grant, "change", &receptors)?;
        }
        Ok(())
    }

    /// Refuses a grant that holds one of the `guarded` paths, or lies within one.
    fn check_grant(&self, grant: &Path, verb: &str, guarded: &[PathBuf]) -> Result<(), String> {
        let grant = real(grant);
        let overlapping = guarded.iter().find(|path| path.starts_with(&grant) || grant.starts_with(path));
        let Some(path) = overlapping else { return Ok(()) };
        let path = path.strip_prefix(&self.project).unwrap_or(path);
        Err(format!("the sandbox would let the program {verb} {}; grant only a folder of its own", path.display()))
    }
}

pub(crate) fn read_command(setting: Setting<'_>) -> Vec<String> {
    if !setting.value().is_array() || setting.list().is_empty() {
        return setting.must_be("a list such as [python3, tool.py], since no shell splits it").unwrap_or_default();
    }
    setting.list().iter().filter_map(|word| Some(word.text()?.to_owned())).collect()
}

/// Whether a variable, a header or a flag is called what a credential would be.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "token", "secret", "pass", "auth", "credential", "cookie"].iter().any(|word| name.contains(word))
        || name.split(['_', '-']).any(|part| ["pw", "pat", "pin"].contains(&part) || (part == "pwd" && name != "pwd"))
}

fn read_sandbox(fields: &Fields<'_>, project: &Path) -> Sandbox {
    let path = |setting: Setting<'_>| {
        let path = project.join(setting.text()?);
        if !path.exists() {
            setting.warn(format!("{} does not exist, so it cannot be granted", setting.text()?));
        }
        Some(path)
    };
    let port = |port: Setting<'_>| {
        let number = port.value().as_u64().and_then(|number| u16::try_from(number).ok());
        number.filter(|number| *number > 0).or_else(|| port.must_be("a TCP port, such as 443"))
    };
    Sandbox {
        read: fields.list("read").into_iter().filter_map(path).collect(),
        write: fields.list("write").into_iter().filter_map(path).collect(),
        ports: fields.list("ports").into_iter().filter_map(port).collect(),
        memory: fields.or_default("memory", |memory| memory.size()) as u64,
        children: fields.count_or_default("children"),
    }
}

fn variable_name(setting: Setting<'_>, name: &str) -> Option<String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return setting.error(format!("`{name}` cannot be the name of an environment variable"));
    }
    Some(name.to_owned())
}

/// `path` without links, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    whole.canonicalize().ok().or_else(|| Some(real(whole.parent()?).join(whole.file_name()?))).unwrap_or(whole)
}
