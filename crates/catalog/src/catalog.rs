//! A whole project folder, compiled.

mod loading;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reach_core::{Call, FieldNames};

use crate::callers::Roles;
use crate::groups::Groups;
use crate::tenants::Tenants;
use crate::{
    Budget, Caller, Group, Issuer, Problem, ProjectFiles, RateLimit, Role, Router, Scene, Search, Settings, Tenant,
    Tool,
};

pub(crate) use loading::SETTINGS_FILE;

/// The settings, callers and tools of one project.
pub struct Catalog {
    /// How the gateway runs.
    pub settings: Settings,
    /// Whose JWTs are accepted.
    pub issuers: Vec<Issuer>,
    /// The fields that any tool marks as sensitive, for calls of a tool that does not exist.
    pub sensitive: FieldNames,
    /// Whether any tool names the user as an origin, so that their words must be remembered.
    pub heeds_words: bool,
    /// How fast calls may come.
    pub rate_limits: Vec<RateLimit>,
    /// What they may cost.
    pub budgets: Vec<Budget>,
    /// How tools are ranked and listed.
    pub search: Search,
    /// How free text becomes a call.
    pub router: Router,
    /// Where state is kept that the project's processes share.
    pub state_folder: PathBuf,
    groups: Groups,
    roles: Roles,
    tenants: Tenants,
    scenes: BTreeMap<String, Scene>,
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
    /// Every file and folder on which the catalog depends.
    pub sources: Vec<PathBuf>,
    /// What programs are kept away from.
    pub files: ProjectFiles,
    /// The stored name of each `{ secret: NAME }`.
    pub secret_names: BTreeSet<String>,
}

impl Catalog {
    /// The name of the folder of receptor files.
    pub const RECEPTORS: &str = "receptors";

    /// The name of the folder of the store, and of all other state.
    pub const STATE: &str = ".reach";

    /// The tool that gave `result`, in the version that did.
    pub fn tool_behind(&self, result: &reach_core::ActionResult) -> Option<&Tool> {
        self.tool(&result.tool)?.labelled(result.version.as_deref())
    }

    /// The tool whose `<receptor>__<operation>` name is `name`, whatever it is offered as.
    pub fn tool_by_canonical_name(&self, name: &str) -> Option<&Tool> {
        self.tools().map(AsRef::as_ref).find(|tool| tool.canonical_name == name)
    }

    /// The project folder that holds the settings file `config`.
    pub fn folder_of(config: &Path) -> &Path {
        config.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// The folder of the receptor files that belong to the settings file `config`.
    pub fn receptors_of(config: &Path) -> PathBuf {
        Self::folder_of(config).join(Self::RECEPTORS)
    }

    /// The folder of the store, and of all other state, that belongs to the settings file `config`.
    pub fn state_of(config: &Path) -> PathBuf {
        Self::folder_of(config).join(Self::STATE)
    }

    /// The tool that is offered as `name`.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.get(name).map(AsRef::as_ref)
    }

    /// The tool of `call`, in the version that was chosen for it.
    pub fn tool_of(&self, call: &Call) -> Option<&Tool> {
        self.tool(&call.tool)?.labelled(call.version.as_deref())
    }

    /// Every tool, in the order of their names.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &Arc<Tool>> {
        self.tools.values()
    }

    /// The group called `name`.
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.by_name.get(name)
    }

    /// Every group, in the order of their names.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.by_name.values()
    }

    /// The group that `tool` is folded into.
    pub fn group_of(&self, tool: &Tool) -> Option<&Group> {
        self.group(self.groups.of_tool.get(&tool.name)?)
    }

    /// The role called `name`.
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.get(name).map(AsRef::as_ref)
    }

    /// The scene called `name`.
    pub fn scene(&self, name: &str) -> Option<&Scene> {
        self.scenes.get(name)
    }

    /// The tenant called `name`.
    pub fn tenant(&self, name: &str) -> Option<&Tenant> {
        self.tenants.get(name).map(AsRef::as_ref)
    }

    /// Every scene, in the order of their names.
    pub fn scenes(&self) -> impl Iterator<Item = (&String, &Scene)> {
        self.scenes.iter()
    }

    /// Every agent and person that the settings name.
    pub fn callers(&self) -> &[Arc<Caller>] {
        &self.callers
    }

    /// The agent or person called `name` in the settings.
    pub fn caller(&self, name: &str) -> Option<&Arc<Caller>> {
        self.callers.iter().find(|caller| caller.name == name)
    }

    /// The caller whose key in the settings has this digest.
    pub fn key_holder(&self, digest: &str) -> Option<&Arc<Caller>> {
        self.callers_by_key.get(digest)
    }

    /// Somebody who acted earlier, with the rights that they have today. A token is not kept, so
    /// its holder has what is left of the `roles` that it gave.
    pub fn recall(&self, name: &str, roles: &[String]) -> Option<Arc<Caller>> {
        let Some((issuer, _)) = name.split_once('/') else { return self.caller(name).cloned() };
        let issuer = self.issuers.iter().find(|known| known.name == issuer)?;
        Some(Arc::new(Caller {
            roles: roles.iter().filter_map(|role| issuer.role(role)).collect(),
            may_name_users: true,
            tenant: issuer.tenant.clone(),
            ..Caller::without_rights(name.to_owned(), issuer.kind)
        }))
    }
}
