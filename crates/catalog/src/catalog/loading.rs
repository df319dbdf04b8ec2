//! Reads a project folder: all of it, or the one part that a command needs while the rest may be broken.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use reach_core::FieldNames;

use super::{Catalog, Loaded};
use crate::callers::{read_callers, read_roles};
use crate::chains::Chains;
use crate::connections::read_network;
use crate::cross_check::cross_check;
use crate::groups::Groups;
use crate::issuers::read_issuers;
use crate::node::Node;
use crate::problem::Report;
use crate::quotas::read_quotas;
use crate::receptor::Compiler;
use crate::scenes::read_scenes;
use crate::secret::Secrets;
use crate::tenants::read_tenants;
use crate::{
    Backing, Case, Fields, Limits, Problem, Receptor, ReceptorType, Router, Search, Setting, Settings, Severity,
    StoredSecrets, document, safeguards, saved_plans,
};

const CASES: &str = "cases";

impl Catalog {
    /// Reads the settings file `config` and the receptors beside it.
    pub fn load(config: &Path, types: &[&dyn ReceptorType], stored: &StoredSecrets) -> Loaded {
        let folder = Self::folder_of(config);
        let (report, secrets) =
            (Report::new(config.strip_prefix(folder).unwrap_or(config)), Secrets::new(config, stored));
        let node = read_file(config, Limits::default().document, &report);
        // The receptors are checked even if the settings cannot be read at all.
        let root = node.as_ref().and_then(|node| Setting::root(node, &report).fields());
        let (settings, chains) = root.as_ref().map(|root| Settings::read(root, &secrets)).unzip();
        let root = root.unwrap_or_else(|| Fields::none(Setting::root(&Node::EMPTY, &report)));
        let chains = Chains::read(&chains.unwrap_or_default(), &root);

        let mut compiler = Compiler::new(types, settings.as_ref(), &secrets, &chains);
        let receptors = folder.join(Catalog::RECEPTORS);
        let (files, mut problems) =
            each_file(folder, Catalog::RECEPTORS, compiler.limits.document, |root| compiler.add(root, &receptors));
        let plans = std::mem::take(&mut compiler.plans);
        let (names, mut tools) = compiler.finish();
        problems.extend(saved_plans::resolve(plans, &mut tools));

        let roles = read_roles(&root, &names);
        let (tenants, quotas) = read_tenants(&root);
        let (callers, issuers, scenes) = (
            read_callers(&root, &roles, &tenants, &secrets),
            read_issuers(&root, &roles, &tenants, &secrets),
            read_scenes(&root, &names),
        );
        let (mut rate_limits, budgets) = read_quotas(&root, &names, &callers, &tenants);
        rate_limits.extend(quotas);
        let groups = Groups::read(&root, &names, &tools, &roles);
        let offered_names: Vec<String> = names.iter().chain(groups.by_name.keys()).cloned().collect();
        let (search, router) = (Search::read(&root, &names, &offered_names, &secrets), Router::read(&root, &secrets));
        safeguards::add_project_rules(&root, &chains, &names, &mut tools);
        root.finish();
        problems.splice(..0, report.take());
        problems.extend(cross_check(&tools, &roles, &callers, &issuers));

        let sound = problems.iter().all(|problem| problem.severity == Severity::Warning);
        let sensitive: BTreeSet<&String> = tools.iter().flat_map(|tool| &tool.safeguards.sensitive.0).collect();
        let sensitive = FieldNames(sensitive.into_iter().cloned().collect());
        let catalog = settings.filter(|_| sound).map(|settings| Self {
            settings,
            issuers,
            sensitive,
            rate_limits,
            budgets,
            search,
            router,
            state_folder: Self::state_of(config),
            groups,
            tenants,
            scenes,
            callers_by_key: callers
                .iter()
                .filter_map(|caller| Some((caller.key_digest.clone()?, caller.clone())))
                .collect(),
            callers,
            tools: tools.into_iter().map(|tool| (tool.name.clone(), Arc::new(tool))).collect(),
        });
        Loaded {
            catalog,
            problems,
            sources: [config.to_owned(), receptors].into_iter().chain(files).chain(secrets.files.take()).collect(),
        }
    }

    /// The server settings in `config`, for work that must go on whatever else is wrong with the project.
    pub fn settings_in(config: &Path, stored: &StoredSecrets) -> Settings {
        let report = Report::new(config);
        let node = read_file(config, Limits::default().document, &report).unwrap_or(Node::EMPTY);
        let root = Setting::root(&node, &report);
        Settings::read(&root.fields().unwrap_or_else(|| Fields::none(root)), &Secrets::new(config, stored)).0
    }

    /// Where the project's state is, whatever else is wrong with it.
    /// Nothing if `config` cannot be read at all, and the faults if its `store` or `redis` cannot.
    pub fn backing_in(config: &Path) -> Option<Result<Backing, Vec<Problem>>> {
        let (report, elsewhere, stored) = (Report::new(config), Report::new(config), StoredSecrets::new());
        let (node, secrets) =
            (read_file(config, Limits::default().document, &elsewhere)?, Secrets::new(config, &stored));
        let network =
            read_network(&Setting::root(&node, &elsewhere).fields()?, &Default::default(), &secrets, crate::GATEWAY);
        let root = Setting::root(&node, &report).fields()?;
        // An empty file may be one that is being written.
        root.get("version")?;
        let backing = Backing::read(&root, &network, &secrets);
        let errors: Vec<Problem> =
            report.take().into_iter().filter(|problem| problem.severity == Severity::Error).collect();
        Some(if errors.is_empty() { Ok(backing) } else { Err(errors) })
    }

    /// Lets `look` read the receptor `id` from a `text` that is not yet in the project, or gives the errors that it met.
    pub fn probe<T>(
        config: &Path,
        id: &str,
        text: &str,
        stored: &StoredSecrets,
        look: impl FnOnce(&Receptor<'_>) -> Option<T>,
    ) -> Result<T, String> {
        let (elsewhere, report, secrets) = (Report::new(config), Report::new(config), Secrets::new(config, stored));
        let project = read_file(config, Limits::default().document, &elsewhere).unwrap_or(Node::EMPTY);
        let root = Setting::root(&project, &elsewhere);
        let root = root.fields().unwrap_or_else(|| Fields::none(root));
        let (settings, chains) = Settings::read(&root, &secrets);
        let (chains, folder) = (Chains::read(&chains, &root), Self::receptors_of(config));
        let node = document::parse_yaml(text).map_err(|fault| fault.message)?;
        let compiler = Compiler::new(&[], Some(&settings), &secrets, &chains);
        let found =
            Setting::root(&node, &report).fields().and_then(|fields| look(&compiler.open(id, &fields, &folder)));
        let errors = report.take().into_iter().filter(|problem| problem.severity == Severity::Error);
        let errors: Vec<String> = errors.map(|problem| problem.message).collect();
        found.filter(|_| errors.is_empty()).ok_or_else(|| errors.join("; "))
    }

    /// The policy cases beside `config`, and what is wrong with their files.
    pub fn cases_of(config: &Path) -> (Vec<Case>, Vec<Problem>) {
        let mut cases = Vec::new();
        let read = |root: Setting<'_>| cases.extend(root.list().into_iter().filter_map(Case::read));
        let (_, problems) = each_file(Self::folder_of(config), CASES, Limits::default().document, read);
        (cases, problems)
    }
}

/// Reads each YAML file in a subfolder of the project, and gives the files and their problems.
fn each_file(
    project: &Path,
    subfolder: &str,
    limit: usize,
    mut read: impl FnMut(Setting<'_>),
) -> (Vec<PathBuf>, Vec<Problem>) {
    let files = match yaml_files(&project.join(subfolder)) {
        Ok(files) => files,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => {
            let message = format!("the folder cannot be read: {error}");
            return (
                Vec::new(),
                vec![Problem { file: subfolder.into(), line: None, severity: Severity::Error, message }],
            );
        }
    };
    let check = |file: &PathBuf| {
        let report = Report::new(file.strip_prefix(project).unwrap_or(file));
        read_file(file, limit, &report).inspect(|node| read(Setting::root(node, &report)));
        report.take()
    };
    let problems = files.iter().flat_map(check).collect();
    (files, problems)
}

fn yaml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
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
