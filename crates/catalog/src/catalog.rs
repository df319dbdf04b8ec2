//! A whole project folder, compiled.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use crate::callers::read_callers;
use crate::node::Node;
use crate::problem::Report;
use crate::receptor::Compiler;
use crate::secret::Secrets;
use crate::{Caller, Limits, Problem, ReceptorType, Setting, Settings, Severity, Tool, document, key_digest};

const RECEPTORS: &str = "receptors";

/// The settings, callers and tools of one project.
pub struct Catalog {
    /// The project folder.
    pub folder: PathBuf,
    /// How the gateway runs.
    pub settings: Settings,
    callers: Vec<Arc<Caller>>,
    callers_by_key: HashMap<String, Arc<Caller>>,
    tools: BTreeMap<String, Arc<Tool>>,
}

/// What came of reading a project folder.
pub struct Loaded {
    /// The catalog, unless a problem is an error.
    pub catalog: Option<Catalog>,
    /// Every problem, by file and line.
    pub problems: Vec<Problem>,
}

impl Catalog {
    /// Reads the settings file `config` and the receptors beside it.
    pub fn load(config: &Path, types: &[&dyn ReceptorType]) -> Loaded {
        let folder = Self::folder_of(config);
        let report = Report::new(config.strip_prefix(folder).unwrap_or(config));
        let node = read_file(config, Limits::default().document, &report);
        let root = node.as_ref().and_then(|node| Setting::root(node, &report).fields());
        let settings = root.as_ref().map(Settings::read);

        let secrets = Secrets::new(folder);
        let limits = settings.as_ref().map_or_else(Limits::default, |settings| settings.limits);
        let mut compiler =
            Compiler { types, limits, secrets: &secrets, receptors: [].into(), names: [].into(), tools: Vec::new() };
        let receptor_problems = compile_receptors(folder, &mut compiler);

        let mut names: Vec<String> = compiler.names.into_iter().collect();
        names.sort();
        let callers = root.as_ref().map(|root| read_callers(root, &names, &secrets)).unwrap_or_default();
        root.inspect(|root| root.finish());

        let problems: Vec<Problem> = report.take().into_iter().chain(receptor_problems).collect();
        let sound = problems.iter().all(|problem| problem.severity == Severity::Warning);
        let catalog = settings.filter(|_| sound).map(|settings| Self {
            folder: folder.to_owned(),
            settings,
            callers_by_key: callers
                .iter()
                .filter_map(|caller| Some((caller.key_digest.clone()?, caller.clone())))
                .collect(),
            callers,
            tools: compiler.tools.into_iter().map(|tool| (tool.name.clone(), Arc::new(tool))).collect(),
        });
        Loaded { catalog, problems }
    }

    /// The limits in the settings file `config`, for work that must go on whatever else is wrong with the project.
    pub fn limits_in(config: &Path) -> Limits {
        let report = Report::new(config);
        let node = read_file(config, Limits::default().document, &report);
        let root = node.as_ref().and_then(|node| Setting::root(node, &report).fields());
        root.map_or_else(Limits::default, |root| Settings::read(&root).limits)
    }

    /// The project folder that holds the settings file `config`.
    pub fn folder_of(config: &Path) -> &Path {
        config.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The folder of the receptor files that belong to the settings file `config`.
    pub fn receptors_of(config: &Path) -> PathBuf {
        Self::folder_of(config).join(RECEPTORS)
    }

    /// The tool that is offered as `name`.
    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(name)
    }

    /// Every tool, in the order of their names.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &Arc<Tool>> {
        self.tools.values()
    }

    /// Every agent and person.
    pub fn callers(&self) -> &[Arc<Caller>] {
        &self.callers
    }

    /// The agent or person called `name`.
    pub fn caller(&self, name: &str) -> Option<&Arc<Caller>> {
        self.callers.iter().find(|caller| caller.name == name)
    }

    /// The holder of `key`. Digests are compared, so the time taken says nothing about any key.
    pub fn authenticate(&self, key: &str) -> Option<&Arc<Caller>> {
        self.callers_by_key.get(&key_digest(key))
    }
}

fn compile_receptors(project: &Path, compiler: &mut Compiler<'_>) -> Vec<Problem> {
    let folder = project.join(RECEPTORS);
    let files = match receptor_files(&folder) {
        Ok(files) => files,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => {
            let message = format!("the folder cannot be read: {error}");
            return vec![Problem { file: RECEPTORS.into(), line: None, severity: Severity::Error, message }];
        }
    };
    let compile = |file: PathBuf| {
        let report = Report::new(file.strip_prefix(project).unwrap_or(&file));
        if let Some(node) = read_file(&file, compiler.limits.document, &report) {
            compiler.add(Setting::root(&node, &report), &folder);
        }
        report.take()
    };
    files.into_iter().flat_map(compile).collect()
}

fn receptor_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // Editors and file managers leave hidden companions beside a file.
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_yaml = |file: &Path| {
        file.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"))
    };
    files.retain(|file| is_yaml(file) && !is_hidden(file));
    files.sort();
    Ok(files)
}

fn read_file(path: &Path, limit: usize, report: &Report) -> Option<Node> {
    let node = document::read(path, limit).and_then(|text| document::parse_yaml(&text));
    node.map_err(|fault| report.add(Severity::Error, fault.line, format!("the file cannot be read: {fault}"))).ok()
}
